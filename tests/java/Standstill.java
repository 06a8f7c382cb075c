import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that stand still in different ways. Its argument is the program. */
public final class Standstill {
    static final Object HELD = new Object();
    static volatile boolean isOver;

    interface Wait {
        void run() throws Exception;
    }

    /** Says that the wait is on the caller's next line. */
    static void next(String name) {
        System.out.println(name + "=" + (new Throwable().getStackTrace()[1].getLineNumber() + 1));
    }

    static Thread start(Wait wait) {
        Thread thread = new Thread(() -> {
            try {
                wait.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void enter() {
        next("monitor");
        synchronized (HELD) {
            // The next bytecode is two lines on.
            Stage.sink++;
        }
    }

    static void await() throws InterruptedException {
        Object own = new Object();
        synchronized (own) {
            next("wait");
            own.wait();
        }
    }

    static void ways() throws Exception {
        ReentrantLock lock = new ReentrantLock();
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        lock.lock();
        Thread waiter = start(Standstill::await);
        Wait[] waits = {
            Standstill::enter,
            () -> {
                next("join");
                waiter.join();
            },
            () -> {
                next("lock");
                lock.lock();
            },
            () -> {
                next("permit");
                new Semaphore(0).acquire();
            },
            () -> {
                next("queue");
                new ArrayBlockingQueue<>(1).take();
            },
            () -> {
                next("futures");
                Collections.singletonList(new CompletableFuture<>()).forEach(CompletableFuture::join);
            },
            () -> {
                next("accept");
                server.accept();
            },
        };
        Class<?> netty = Class.forName("io.netty.channel.epoll.EpollEventLoopGroup");
        ((Executor) netty.getConstructor(int.class).newInstance(1)).execute(() -> {});
        synchronized (HELD) {
            for (Wait wait : waits) {
                start(wait);
            }
            Thread.sleep(1000);
            Stage.pause("ready");
            Runtime.getRuntime().halt(0);
        }
    }

    static void jetty() throws Exception {
        Class<?> type = Class.forName("org.eclipse.jetty.util.thread.QueuedThreadPool");
        Executor pool = (Executor) type.getConstructor().newInstance();
        type.getMethod("start").invoke(pool);
        pool.execute(() -> {
            try {
                new ArrayBlockingQueue<>(1).take();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        });
        Thread.sleep(300);
        Stage.pause("ready");
        Runtime.getRuntime().halt(0);
    }

    /** Its initialiser waits for a task that needs the class. */
    static final class Tables {
        static {
            CountDownLatch begun = new CountDownLatch(1);
            ForkJoinTask<?> task = new ForkJoinPool(1).submit(new Filler(begun));
            while (begun.getCount() > 0) {
                Thread.yield();
            }
            next("join");
            task.join();
        }

        static void touch() {}
    }

    static final class Filler implements Runnable {
        final CountDownLatch begun;

        Filler(CountDownLatch begun) {
            this.begun = begun;
        }

        @Override
        public void run() {
            begun.countDown();
            next("touch");
            Tables.touch();
        }
    }

    /** The one worker is kept, and 60 submissions wait behind it. */
    static void starve() throws InterruptedException {
        ForkJoinPool pool = new ForkJoinPool(1);
        pool.execute(() -> LockSupport.parkNanos(60_000_000_000L));
        Thread.sleep(50);
        long start = System.nanoTime();
        for (int i = 0; i < 60; i++) {
            pool.execute(() -> {});
        }
        Thread.sleep(1500);
        System.out.println("waited=" + (System.nanoTime() - start));
    }

    static long majorFaults() throws IOException {
        String stat = new String(Files.readAllBytes(Paths.get("/proc/thread-self/stat")), "ISO-8859-1");
        return Long.parseLong(stat.substring(stat.lastIndexOf(')') + 2).split(" ")[9]);
    }

    static void touch(MappedByteBuffer mapped, int at) {
        Stage.sink += mapped.get(at);
    }

    /** The first page is read until the code is hot, and then pages that are too far apart for reading ahead. */
    static void fault(String path) throws IOException {
        try (FileChannel file = FileChannel.open(Paths.get(path))) {
            MappedByteBuffer mapped = file.map(FileChannel.MapMode.READ_ONLY, 0, file.size());
            for (int i = 0; i < 50_000; i++) {
                touch(mapped, 0);
            }
            long before = majorFaults();
            for (int at = (int) file.size() - 1; at > 0; at -= 1 << 20) {
                touch(mapped, at);
            }
            System.out.println("faults=" + (majorFaults() - before));
        }
    }

    /** Each loop keeps a collection waiting, for as long as it has `steps` to go. */
    static void hold(int steps) throws InterruptedException {
        for (int i = 0; i < 2000; i++) {
            Stage.burn(1000);
        }
        Stage.pause("ready");
        start(() -> {
            while (!isOver) {
                Stage.burn(steps);
            }
        });
        long all = 0;
        long longest = 0;
        System.out.println("collecting");
        for (int i = 0; i < 3; i++) {
            Thread.sleep(50);
            long start = System.nanoTime();
            System.gc();
            long took = System.nanoTime() - start;
            all += took;
            longest = Math.max(longest, took);
        }
        isOver = true;
        System.out.println("all=" + all + "\nlongest=" + longest);
        Stage.pause("done");
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "ways":
                ways();
                break;
            case "initialiser":
                start(() -> {
                    Thread.sleep(1500);
                    Stage.pause("ready");
                    Runtime.getRuntime().halt(0);
                });
                Tables.touch();
                break;
            case "jetty":
                jetty();
                break;
            case "starve":
                starve();
                break;
            case "fault":
                fault(args[1]);
                break;
            case "naps":
                next("nap");
                for (int i = 0; i < 10_000; i++) LockSupport.parkNanos(10_000);
                next("sleep");
                Thread.sleep(100);
                break;
            case "heap":
                byte[] kept = new byte[48 << 20];
                System.out.println("used=" + (Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory()));
                Stage.pause("ready");
                Stage.sink = kept.length;
                break;
            default:
                hold(Integer.parseInt(args[1]));
        }
    }
}
