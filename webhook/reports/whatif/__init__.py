"""Works out what a lost domain or a drain would do, on forks of the view.

`disruptions` names the nodes, and `displacement` takes their pods away. `forecast` says what
becomes of the replacements. For that, `worst_case` gives a bound that holds in every scheduling
order, and `recovery` simulates a likely order where the bound leaves doubt. `outcomes` holds each
workload to its `requirements`. `assessment` then builds the `answer`, with the `blockers` of a
drain and with `remedies` that it has checked.
"""
