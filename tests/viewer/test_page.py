import signal
import threading
import time

from manipkit.viewer.server import LOOPBACK, serve


def test_a_signal_that_is_handled_past_a_ticks_deadline_still_stops_the_loop():
    received = []
    rescued = []

    def handle_slowly(number, frame):
        time.sleep(0.4)
        received.append(number)

    earlier_handler = signal.signal(signal.SIGINT, handle_slowly)
    with serve(LOOPBACK, 0, "test") as page:
        interrupt = threading.Timer(0.05, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
        rescue = threading.Timer(20, page.call_soon, [lambda: rescued.append(True)])
        interrupt.start()
        rescue.start()
        try:
            page.run(lambda: None, fps=4, should_stop=lambda: bool(received))
        finally:
            rescue.cancel()
            signal.signal(signal.SIGINT, earlier_handler)
    assert not rescued
