"""What a lost domain or a drain would do, worked out on forks of the view.

`disruptions` names the nodes, and `displacement` takes their pods away. `recovery` places the
replacements in one likely order, and `worst_case` bounds every other order. `assessment` turns
those into an `answer`, with the `blockers` of a drain and checked `remedies`.
"""
