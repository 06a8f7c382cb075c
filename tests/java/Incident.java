import java.io.FileInputStream;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.text.SimpleDateFormat;
import java.util.Date;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that wait for good, each named after what it waits on, and one that stalls once and logs it. Its argument is a FIFO. */
public final class Incident {
    static final class Account {
        int balance;

        synchronized Object pay() {
            return balance++;
        }
    }

    static synchronized Object audit() {
        return null;
    }

    static void start(String name, Callable<Object> work) {
        Thread thread = new Thread(new FutureTask<>(work), name);
        thread.setDaemon(true);
        thread.start();
    }

    static Object read(ServerSocket server, int timeout) throws Exception {
        try (Socket socket = new Socket(server.getInetAddress(), server.getLocalPort())) {
            socket.setSoTimeout(timeout);
            return socket.getInputStream().read();
        }
    }

    static void log(String key) {
        System.out.println(key + "=" + new SimpleDateFormat("yyyy-MM-dd HH:mm:ss,SSS").format(new Date()));
    }

    static void stall(ServerSocket server) throws Exception {
        try {
            read(server, 700);
        } catch (java.net.SocketTimeoutException expected) {
            log("timed out");
        }
    }

    public static void main(String[] args) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (ServerSocket database = new ServerSocket(0, 9, loopback); ServerSocket cache = new ServerSocket(0, 9, loopback)) {
            Account account = new Account();
            ReentrantLock lock = new ReentrantLock();
            lock.lock();
            synchronized (account) {
                synchronized (Incident.class) {
                    start("socket", () -> read(database, 0));
                    start("timed socket", () -> read(database, 600_000));
                    start("file", () -> {
                        try (InputStream in = new FileInputStream(args[0])) {
                            return in.read();
                        }
                    });
                    start("monitor", account::pay);
                    start("class", Incident::audit);
                    start("lock", () -> lock.tryLock(1, java.util.concurrent.TimeUnit.HOURS));
                    start("latch", () -> new CountDownLatch(1).await(1, java.util.concurrent.TimeUnit.HOURS));
                    log("started");
                    Thread.sleep(200);
                    System.out.println("database=" + database.getLocalPort() + "\ncache=" + cache.getLocalPort());
                    Stage.pause("ready");
                    Thread.sleep(300);
                    log("calling");
                    stall(cache);
                    Thread.sleep(300);
                    Stage.pause("done");
                    System.exit(0);
                }
            }
        }
    }
}
