import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** Tasks that block in every way, each timing its own waits, and then more busy workers than there are CPUs. */
@SuppressWarnings("serial")
public final class Waits {
    private static final Map<String, LongAdder> TIMES = new ConcurrentHashMap<>();
    private static final Object MONITOR = new Object();
    private static final int MILLIS = 80;
    private static Socket near;
    private static Socket far;

    static void time(String what, long since) {
        long took = Stage.clock() - since;
        TIMES.computeIfAbsent(what, name -> new LongAdder()).add(took);
    }

    abstract static class Timed extends RecursiveAction {
        final CountDownLatch started = new CountDownLatch(1);

        abstract void block() throws IOException, InterruptedException;

        @Override
        protected void compute() {
            started.countDown();
            long before = Stage.clock();
            try {
                block();
            } catch (IOException | InterruptedException e) {
                throw new IllegalStateException(e);
            }
            time(getClass().getName(), before);
        }
    }

    static final class Sleeping extends Timed {
        @Override
        void block() throws InterruptedException {
            Thread.sleep(MILLIS);
        }
    }

    static final class Parking extends Timed {
        @Override
        void block() {
            LockSupport.parkNanos(MILLIS * 1_000_000L);
        }
    }

    static final class Reading extends Timed {
        @Override
        void block() throws IOException {
            Stage.sink = near.getInputStream().read();
        }
    }

    static final class Locking extends Timed {
        @Override
        void block() {
            synchronized (MONITOR) {
                Stage.sink++;
            }
        }
    }

    /** Waits for a child that another worker has taken, which is not blocking. */
    static final class Joining extends RecursiveAction {
        @Override
        protected void compute() {
            Sleeping child = new Sleeping();
            child.fork();
            while (child.started.getCount() > 0) {
                Thread.yield();
            }
            long before = Stage.clock();
            child.join();
            time("join", before);
        }
    }

    /** Asleep from before the recording until after it. */
    static final class Stuck extends RecursiveAction {
        @Override
        protected void compute() {
            while (true) {
                LockSupport.park();
            }
        }
    }

    static final class Busy extends RecursiveAction {
        @Override
        protected void compute() {
            for (long end = Stage.after(0.4); Stage.before(end); ) {
                Stage.burn(10_000);
            }
        }
    }

    /** Without a join, in which this thread might run the task itself. */
    static void await(ForkJoinTask<?> task) {
        while (!task.isDone()) {
            LockSupport.parkNanos(10_000_000);
        }
    }

    static void round(ForkJoinPool pool) throws IOException, InterruptedException {
        Reading reading = new Reading();
        Locking locking = new Locking();
        ForkJoinTask<?> parking = pool.submit(new Parking());
        synchronized (MONITOR) {
            pool.execute(reading);
            pool.execute(locking);
            Thread.sleep(MILLIS);
            far.getOutputStream().write(1);
        }
        await(parking);
        await(reading);
        await(locking);
        await(pool.submit(new Joining()));
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            near = new Socket(server.getInetAddress(), server.getLocalPort());
            far = server.accept();
        }
        int busy = Runtime.getRuntime().availableProcessors() + 2;
        ForkJoinPool pool = new ForkJoinPool(busy + 1);
        pool.execute(new Stuck());
        round(pool);
        Stage.clock();
        Stage.pause("ready");
        if (args[0].equals("late")) {
            TIMES.clear();
        }
        for (int i = 0; i < 4; i++) {
            round(pool);
        }
        ForkJoinTask<?>[] tasks = new ForkJoinTask<?>[busy];
        for (int i = 0; i < busy; i++) {
            tasks[i] = pool.submit(new Busy());
        }
        for (ForkJoinTask<?> task : tasks) {
            await(task);
        }
        TIMES.forEach((what, time) -> System.out.println(what + "=" + time));
        Stage.pause("done");
    }
}
