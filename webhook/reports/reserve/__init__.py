"""The least spare room with which protected pods are replaced after the loss of any one domain.

`needs` lists the pods that need room after a loss, and `packing` picks room for them. `trials` asks
what-if whether that room is enough, and `sizing` adds room until it is. `answer` turns the result
into figures. `controller` sizes each ReservePolicy, and has `capacity.reserve` hold the room.
"""
