"""What a user could change, and how to try each change on a fork before advising it.

The next steps for a Pending pod and the remedies of what-if are both made from these.
"""
