import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Virtual threads that wait for good, in every way. Each method is named after its kind of wait. A secret is planted in
 * the fields and the locals of all that they touch.
 */
public final class Parked {
    /** Put together as it runs, so that it is in no class file. */
    static final String SECRET = String.join("-", "swordfish", Integer.toString(6 * 7 * 1001));
    static final SecretLock LOCK = new SecretLock();
    static final Object MONITOR = new StringBuilder(SECRET);
    static ServerSocket server;
    static Socket client;

    static final class SecretLock extends ReentrantLock {
        private static final long serialVersionUID = 1;
        final String name = SECRET;
    }

    /** Its fields have the names of those that are read from the JDK's threads. */
    static final class SecretThread extends Thread {
        final String name = SECRET;
        final String workerNamePrefix = SECRET;
        final long tid = 0x5ec2e75ec2e7L;

        SecretThread() {
            super(LOCK::lock, "keeper of the secret");
            setDaemon(true);
        }
    }

    static Object lock(String secret) {
        LOCK.lock();
        return secret;
    }

    static Object condition(String secret) throws InterruptedException {
        new CountDownLatch(1).await();
        return secret;
    }

    static Object permit(String secret) throws InterruptedException {
        new Semaphore(0).acquire();
        return secret;
    }

    static Object future(String secret) {
        return secret + new CompletableFuture<Object>().join();
    }

    static Object queue(String secret) throws InterruptedException {
        return secret + new LinkedBlockingQueue<Object>().take();
    }

    static Object sleep(String secret, long millis, int depth) throws InterruptedException {
        if (depth > 0) {
            return sleep(secret, millis, depth - 1);
        }
        Thread.sleep(millis);
        return secret;
    }

    static Object io(String secret) throws IOException {
        return secret + client.getInputStream().read();
    }

    static Object idle(String secret) throws IOException {
        return secret + server.accept();
    }

    static Object lockOfMonitor(String secret) {
        // On one line, since the JVM's own dump shows an interpreted wait for a monitor a bytecode too late.
        synchronized (MONITOR) { return secret; }
    }

    static Object conditionOfMonitor(String secret) throws InterruptedException {
        Object own = new Object();
        synchronized (own) {
            own.wait();
        }
        return secret;
    }

    /** After its first sleep, only the last few of its frames are on its carrier. On JDK 21 the second keeps that. */
    static Object pinned(int depth) throws InterruptedException {
        if (depth > 0) {
            return pinned(depth - 1);
        }
        Thread.sleep(1);
        synchronized (MONITOR) {
            Thread.sleep(Integer.MAX_VALUE);
        }
        return SECRET;
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 0) {
            Thread.ofVirtual().start(new FutureTask<>(() -> pinned(200)));
            Thread.sleep(300);
            Stage.pause("ready");
            return;
        }
        server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        client = new Socket(server.getInetAddress(), server.getLocalPort());
        Socket silent = server.accept();
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        // These make some of the frames compiled ones.
        for (int i = 0; i < 5000; i++) {
            executor.submit(() -> sleep(SECRET, 1, 30));
        }
        Thread.sleep(500L * Stage.SLOWNESS);
        LOCK.lock();
        ExecutorService plain = Executors.newFixedThreadPool(1, worker -> Thread.ofPlatform().daemon().unstarted(worker));
        for (int i = 0; i < 5; i++) {
            plain.execute(i < 2 ? Thread::yield : LOCK::lock);
        }
        new SecretThread().start();
        synchronized (MONITOR) {
            executor.submit(() -> lock(SECRET));
            executor.submit(() -> condition(SECRET));
            executor.submit(() -> sleep(SECRET, Integer.MAX_VALUE, 30));
            Thread.ofVirtual().start(new FutureTask<>(() -> permit(SECRET)));
            Thread.ofVirtual().start(new FutureTask<>(() -> io(SECRET)));
            Thread.ofVirtual().start(new FutureTask<>(() -> idle(SECRET)));
            Scopes.forkFrom(Thread.ofPlatform().daemon(), 1, () -> future(SECRET));
            Scopes.forkFrom(Thread.ofVirtual(), 1, (Callable<Object>) () -> queue(SECRET));
            // Before JDK 24 these would keep their carriers.
            if (Runtime.version().feature() >= 24) {
                executor.submit(() -> lockOfMonitor(SECRET));
                executor.submit(() -> conditionOfMonitor(SECRET));
            }
            Thread.sleep(500L * Stage.SLOWNESS);
            Litter.start(50);
            System.out.println("secret=" + SECRET);
            Stage.pause("ready");
        }
        silent.close();
        java.lang.ref.Reference.reachabilityFence(executor);
    }
}
