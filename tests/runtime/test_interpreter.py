import gc
import weakref

from webhook.runtime.interpreter import Freezer


class Cycle:
    def __init__(self):
        self.itself = self


def test_a_cycle_that_was_set_aside_is_still_collected_within_the_hour(request):
    now = 0
    gc.callbacks.append(Freezer(lambda: now))
    request.addfinalizer(lambda: (gc.callbacks.pop(), gc.unfreeze()))
    cycle = Cycle()
    gc.collect()
    cycle = weakref.ref(cycle)
    gc.collect()
    assert cycle() is not None
    now = 3601
    gc.collect()
    assert cycle() is None
