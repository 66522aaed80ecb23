"""What the scheduler would do. The only reader of placement rules, with one module a rule."""
