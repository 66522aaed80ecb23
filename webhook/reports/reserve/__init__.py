"""The least spare room with which protected pods are replaced after the loss of any one domain.

What-if is the only judge, which `trials` asks. `needs` lists the pods that could follow, `packing`
picks room for them, and `sizing` adds room until what-if agrees. `answer` puts that into figures
for people. `controller` does the same for each ReservePolicy, and has `capacity.reserve` hold it.
"""
