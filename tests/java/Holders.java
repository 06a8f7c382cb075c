import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Consumer;

/**
 * Each kind of lock, with one thread that holds it in a method named "inside" and others that wait for it. In "outside" that
 * thread holds nothing. The argument is "platform" or "virtual".
 *
 * <p>At first the holders are stuck. In the next step they sleep under their locks, and in the last they run, for under a
 * millisecond at a time and for longer outside. It prints how long the waits took by its own clock.
 */
public final class Holders {
    static final class Account {}

    static ThreadFactory threads = Thread::new;
    static long asleepNanos = 40_000_000;
    /**
     * One look at the heap that meets a hand-over stands for 50 ms of each waiter. A holder runs for long enough that the waits
     * for it come to many times that, also on a fast machine.
     */
    static int steps = 400_000;
    static volatile long end;
    static volatile Runnable initialiser;

    static final class First {
        static { initialiser.run(); }
        static void touch() {}
    }

    static final class Second {
        static { initialiser.run(); }
        static void touch() {}
    }

    static final class Third {
        static { initialiser.run(); }
        static void touch() {}
    }

    /** The ways in which the holder and the waiters take one lock. */
    static final class Kind {
        final String name;
        final Consumer<Runnable> hold;
        final Consumer<Runnable> await;
        final AtomicLong waited = new AtomicLong();

        Kind(String name, Consumer<Runnable> hold, Consumer<Runnable> await) {
            this.name = name;
            this.hold = hold;
            this.await = await;
        }

        void timed(Consumer<Runnable> way, Runnable work) {
            long start = System.nanoTime();
            way.accept(() -> {
                waited.addAndGet(System.nanoTime() - start);
                work.run();
            });
        }
    }

    static void monitor(Account account, Runnable work) {
        synchronized (account) { work.run(); }
    }

    static void reentrant(Lock lock, Runnable work) {
        lock.lock();
        release(lock, work);
    }

    static void behindWriter(Lock lock, Runnable work) {
        lock.lock();
        release(lock, work);
    }

    static void behindReader(Lock lock, Runnable work) {
        lock.lock();
        release(lock, work);
    }

    static void release(Lock lock, Runnable work) {
        try {
            work.run();
        } finally {
            lock.unlock();
        }
    }

    static void initialised(int step, Runnable work) {
        if (step == 0) First.touch(); else if (step == 1) Second.touch(); else Third.touch();
        work.run();
    }

    static List<Kind> kinds(int step, ReentrantReadWriteLock read) {
        Account account = new Account();
        Lock lock = new ReentrantLock();
        ReentrantReadWriteLock written = new ReentrantReadWriteLock();
        List<Kind> kinds = new ArrayList<>();
        kinds.add(new Kind("monitor", work -> monitor(account, work), work -> monitor(account, work)));
        kinds.add(new Kind("reentrant", work -> reentrant(lock, work), work -> reentrant(lock, work)));
        kinds.add(new Kind("behindWriter", work -> behindWriter(written.writeLock(), work), work -> behindWriter(written.readLock(), work)));
        kinds.add(new Kind("behindReader", work -> behindReader(read.readLock(), work), work -> behindReader(read.writeLock(), work)));
        kinds.add(new Kind("initialised", work -> {
            initialiser = work;
            initialised(step, () -> {});
        }, work -> initialised(step, work)));
        return kinds;
    }

    static void insideStuck(CountDownLatch until) {
        try {
            until.await();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void insideAsleep() {
        LockSupport.parkNanos(asleepNanos);
    }

    static void outsideAsleep() {
        LockSupport.parkNanos(1_000_000);
    }

    static void insideRunning() {
        long x = Stage.sink | 1;
        for (int i = 0; i < steps; i++) x ^= (x << 13) + (x >>> 7) + i;
        Stage.sink = x;
    }

    static void outsideRunning() {
        long x = Stage.sink | 1;
        for (int i = 0; i < steps + steps / 2; i++) x ^= (x << 13) + (x >>> 7) + i;
        Stage.sink = x;
    }

    static Thread start(Runnable work) {
        Thread thread = threads.newThread(work);
        thread.start();
        return thread;
    }

    /** Starts the holder, and then the waiters. A class is initialised only once, so that takes all the time. */
    static List<Thread> contend(Kind kind, Runnable inside, Runnable outside, long nap) throws InterruptedException {
        CountDownLatch held = new CountDownLatch(1);
        List<Thread> started = new ArrayList<>();
        started.add(start(() -> {
            do {
                kind.timed(kind.hold, () -> {
                    held.countDown();
                    do inside.run(); while (kind.name.equals("initialised") && Stage.before(end));
                });
                outside.run();
            } while (Stage.before(end));
        }));
        held.await();
        for (int i = 0; i < 3; i++) {
            started.add(start(() -> {
                do {
                    kind.timed(kind.await, () -> {});
                    LockSupport.parkNanos(nap);
                } while (Stage.before(end));
            }));
        }
        return started;
    }

    static void join(List<Thread> started) throws InterruptedException {
        for (Thread thread : started) thread.join();
        started.clear();
    }

    static void unowned(Semaphore permits, LinkedBlockingQueue<String> queue) {
        permits.acquireUninterruptibly();
        try {
            queue.take();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("virtual")) {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            threads = (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
            // On a busy machine a hand-over takes milliseconds, in which this program's clock runs on though nobody waits for the lock.
            // A sample that meets one also stands for far longer than it lasts. So they are kept to a small part of the time.
            asleepNanos = 160_000_000;
            steps = 60_000;
        }
        // Beside so many other readings, virtual threads are sampled only about ten times a second and their locks five times.
        // The steps are long enough for the error of so few samples to be well within the test's bounds.
        double length = args[0].equals("virtual") ? 7 : 1;
        Litter.start(200);
        List<Thread> started = new ArrayList<>();

        end = Stage.after(0);
        CountDownLatch released = new CountDownLatch(1);
        ReentrantReadWriteLock read = new ReentrantReadWriteLock();
        // A lock names only its first reader, so the one that is stuck is made to come second.
        read.readLock().lock();
        for (Kind kind : kinds(0, read)) started.addAll(contend(kind, () -> insideStuck(released), () -> {}, 0));
        read.readLock().unlock();
        Semaphore permits = new Semaphore(1);
        LinkedBlockingQueue<String> queue = new LinkedBlockingQueue<>();
        for (int i = 0; i < 3; i++) started.add(start(() -> unowned(permits, queue)));
        Thread.sleep(200);
        Stage.pause("ready");
        released.countDown();
        permits.release(2);
        for (int i = 0; i < 3; i++) queue.add("");
        join(started);
        Stage.pause("released");

        end = Stage.after(2 * length);
        List<Kind> kinds = kinds(1, read);
        for (Kind kind : kinds) started.addAll(contend(kind, Holders::insideAsleep, Holders::outsideAsleep, 500_000));
        join(started);
        for (Kind kind : kinds) System.out.println(kind.name + "=" + kind.waited);
        for (int i = 0; i < 1000; i++) {
            insideRunning();
            outsideRunning();
        }
        Stage.pause("slept");

        for (Kind kind : kinds(2, read)) {
            end = Stage.after(1 + 0.7 * length);
            join(contend(kind, Holders::insideRunning, Holders::outsideRunning, 100_000));
        }
        Stage.pause("done");
    }
}
