// A small service with one fault, or with none.

import static java.lang.Thread.State.*;

import java.net.*;
import java.nio.channels.Selector;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

class Service {
	static final Map<Integer, Integer> cache = new HashMap<>();
	static final Lock journal = new ReentrantLock();
	static final Semaphore connections = new Semaphore(1);
	static final InetAddress loopback = InetAddress.getLoopbackAddress();
	static ServerSocket backend; // it never answers
	static volatile long sum;

	static void fetch() throws Exception {
		try (Socket socket = new Socket(loopback, backend.getLocalPort())) {
			socket.setSoTimeout(300_000);
			socket.getInputStream().read();
		}
	}

	static void backOff() throws InterruptedException {
		Thread.sleep(300_000);
	}

	static void compute() {
		for (;;)
			sum = sum * 31 + 7;
	}

	static void withCache(Stage.Body body) throws Exception {
		synchronized (cache) {
			body.run();
		}
	}

	static void withJournal(Stage.Body body) throws Exception {
		journal.lock();
		body.run();
		journal.unlock();
	}

	static void withConnection(Stage.Body body) throws Exception {
		connections.acquire();
		body.run();
		connections.release();
	}

	static void queueUp(String method, Thread.State state, Stage.Body body) {
		for (int i = 0; i < 3; i++)
			Stage.await(method, state, Stage.start("waiter", body));
	}

	static void holdCache(String method, Thread.State state, Stage.Body body) {
		Stage.await(method, state, Stage.start("holder", () -> withCache(body)));
		queueUp("withCache", BLOCKED, () -> withCache(cache::clear));
	}

	// Every thread of the pool waits for a task that is queued behind it.
	static void starve() throws Exception {
		ThreadPoolExecutor pool = (ThreadPoolExecutor)Executors.newFixedThreadPool(3);
		CyclicBarrier allBusy = new CyclicBarrier(3);
		for (int i = 0; i < 3; i++)
			pool.submit(() -> allBusy.await() + pool.submit(() -> 1).get());
		while (pool.getQueue().size() < 3)
			Thread.yield();
	}

	static void idle() throws Exception {
		ExecutorService pool = Executors.newFixedThreadPool(8);
		for (int i = 0; i < 8; i++)
			pool.submit(() -> 1).get();
		Executors.newScheduledThreadPool(2).schedule(() -> 1, 5, TimeUnit.MINUTES);
		new Timer();
		new ForkJoinPool(3).submit(() -> List.of(1, 2, 3, 4).parallelStream().forEach(n -> sum += n)).get();
		BlockingQueue<Stage.Body> jobs = new LinkedBlockingQueue<>();
		queueUp("take", WAITING, () -> jobs.take().run());
		Stage.await("accept", RUNNABLE, Stage.start("acceptor", backend::accept));
		Stage.await("select", RUNNABLE, Stage.start("selector", () -> Selector.open().select()));
		withCache(cache::clear);
		withJournal(cache::clear);
		withConnection(cache::clear);
	}

	public static void main(String[] arguments) throws Exception {
		backend = new ServerSocket(0, 8, loopback);
		switch (arguments[0]) {
		case "idle" -> idle();
		case "starved" -> starve();
		case "sleeping-holder" -> holdCache("backOff", TIMED_WAITING, Service::backOff);
		case "reading-holder" -> holdCache("timedRead", RUNNABLE, Service::fetch);
		case "computing-holder" -> {
			holdCache("compute", RUNNABLE, Service::compute);
			System.out.println("restless");
		}
		case "hot-loop" -> {
			Stage.await("compute", RUNNABLE, Stage.start("busy", Service::compute));
		}
		case "stuck-read" -> Stage.await("timedRead", RUNNABLE, Stage.start("reader", Service::fetch));
		case "no-connections" -> {
			Stage.await("timedRead", RUNNABLE, Stage.start("holder", () -> withConnection(Service::fetch)));
			queueUp("withConnection", WAITING, () -> withConnection(Service::fetch));
		}
		case "never-unlocked" -> {
			Stage.start("leaver", journal::lock).join();
			queueUp("withJournal", WAITING, () -> withJournal(cache::clear));
		}
		}
		Stage.ready();
	}
}
