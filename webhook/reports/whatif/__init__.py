"""What a lost domain or a drain would do, worked out on forks of the view.

`disruptions` names the nodes, and `displacement` takes their pods away. `forecast` says what
becomes of the replacements: `worst_case` bounds every order, and `recovery` plays a likely one
where the bound leaves room for doubt. `outcomes` holds each workload to its `requirements`, and
`assessment` makes an `answer` of that, with the `blockers` of a drain and checked `remedies`.
"""
