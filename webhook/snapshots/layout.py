"""The stored format: one JSON document, which holds a Kubernetes list for each kind.

    {"kind":"Snapshot","format":1,
    "origin":{"taken":"2026-03-01T09:00:00Z","cluster":"staging"},
    "items":[
    {"apiVersion":"v1","kind":"NodeList","items":[
    {"metadata":{"name":"a1"}},
    {"metadata":{"name":"a2"}}
    ]},
    {"apiVersion":"v1","kind":"ResourceQuotaList","refused":"it is forbidden","items":[
    ]}
    ]}

Each object has a line of its own, so a diff shows whole objects, and a reader can take a few at a
time. A file that another tool has laid out differently still opens, but with more memory.
"""

KIND = "Snapshot"
# Adding a kind or a field needs no new format. Ballast must go on opening every earlier format.
FORMAT = 1

OBJECT_OPENING = b'{"metadata":{'

# The limit on the decompressed text. A cluster of 150,000 pods takes about a fifth of this.
MAX_BYTES = 1 << 30
