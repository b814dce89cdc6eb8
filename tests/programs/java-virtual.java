// A virtual thread with frames in the heap, and one whose carrier has taken back only a few.

class Frozen {
	static void pin() {
		Thread.yield();
		synchronized (Frozen.class) {
			Threads.rest();
		}
	}

	static void descend(int depth, Runnable action) {
		if (depth > 0)
			Threads.outer(() -> descend(depth - 1, action), 1, 1, 2, 3, 4, 5);
		else
			action.run();
	}

	static Thread start(String name, Runnable action) {
		return Virtual.start(name, () -> descend(30, action));
	}

	public static void main(String[] arguments) throws Exception {
		Virtual.prepare();
		for (int i = 0; i < 150; i++) {
			start("warming", Threads::rest).join();
			start("warming", Frozen::pin).join();
		}
		Threads.isLastRound = true;
		Thread[] threads = { start("parked", Threads::rest), start("pinned", Frozen::pin) };
		Stage.await("rest", Thread.State.TIMED_WAITING, threads);
		System.gc();
		for (Thread thread : threads) {
			System.out.println('"' + thread.getName() + '"');
			for (StackTraceElement frame : thread.getStackTrace())
				System.out.println("\tat " + frame);
		}
		Stage.ready();
	}
}
