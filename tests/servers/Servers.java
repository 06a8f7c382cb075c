import com.sun.net.httpserver.HttpServer;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import kotlin.Unit;
import kotlinx.coroutines.BuildersKt;
import kotlinx.coroutines.CoroutineStart;
import kotlinx.coroutines.DelayKt;
import kotlinx.coroutines.Dispatchers;
import kotlinx.coroutines.GlobalScope;
import org.apache.catalina.startup.Tomcat;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/**
 * Web servers on loopback, each started as its own manual has it, with one slow line in its handler and few threads for it. The arguments are
 * the server and a directory for it. Each answer has the header X-Slow, with all the time in that line so far,
 * and then all the time in the pool's queue if the server measures that.
 */
public final class Servers {
    static final String HOST = "127.0.0.1";
    /** With enough threads, Tomcat and Reactor are healthy. */
    static final int THREADS = Integer.getInteger("threads", 2);
    static final int SLOW_MILLIS = Integer.getInteger("slow", 40);
    static final AtomicLong SLOW = new AtomicLong();
    static final AtomicLong QUEUED = new AtomicLong();

    static final class Cache {
        static final Cache SHARED = new Cache();

        synchronized String refresh() {
            return slow();
        }
    }

    static File locked;

    /** Once the directory has a file named "locked", the slow line is under a lock. */
    static String answer() {
        return locked.exists() ? Cache.SHARED.refresh() : slow();
    }

    static String slow() {
        long start = System.nanoTime();
        try {
            Thread.sleep(SLOW_MILLIS);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        return SLOW.addAndGet(System.nanoTime() - start) + " " + QUEUED;
    }

    static void ready(int port) {
        System.out.println("port=" + port + "\nready");
    }

    static final class Orders extends HttpServlet {
        private static final long serialVersionUID = 1;
        static final HikariDataSource DATABASE = new HikariDataSource();

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            try (Connection connection = DATABASE.getConnection()) {
                connection.createStatement().execute("select 1");
                response.setHeader("X-Slow", answer());
            } catch (SQLException e) {
                throw new IOException(e);
            }
        }
    }

    static void tomcat(String directory) throws Exception {
        Orders.DATABASE.setJdbcUrl("jdbc:h2:mem:orders");
        Orders.DATABASE.getConnection().close();
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(directory);
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", HOST);
        tomcat.getConnector().setProperty("minSpareThreads", "2");
        tomcat.getConnector().setProperty("maxThreads", String.valueOf(THREADS));
        Tomcat.addServlet(tomcat.addContext("", null), "orders", new Orders()).addMapping("/");
        tomcat.start();
        ready(tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }

    /** Jetty queues several jobs for each request, so its clients cannot tell their time. */
    static final class TimedPool extends QueuedThreadPool {
        TimedPool() {
            super(4);
        }

        @Override
        public void execute(Runnable job) {
            long start = System.nanoTime();
            super.execute(() -> {
                QUEUED.addAndGet(System.nanoTime() - start);
                job.run();
            });
        }
    }

    static void jetty() throws Exception {
        QueuedThreadPool pool = new TimedPool();
        pool.setName("jetty");
        pool.setReservedThreads(0);
        Server server = new Server(pool);
        ServerConnector connector = new ServerConnector(server, 1, 1);
        connector.setHost(HOST);
        server.addConnector(connector);
        server.setHandler(new Handler.Abstract() {
            @Override
            public boolean handle(Request request, Response response, Callback callback) {
                response.getHeaders().put("X-Slow", answer());
                callback.succeeded();
                return true;
            }
        });
        server.start();
        ready(server.getURI().getPort());
        server.join();
    }

    static void reactor() {
        Mono<String> work = Mono.fromCallable(Servers::answer).subscribeOn(Schedulers.fromExecutor(Executors.newFixedThreadPool(THREADS)));
        reactor.netty.http.server.HttpServer.create().host(HOST).port(0)
            .handle((request, response) -> work.flatMap(time -> response.header("X-Slow", time).send()))
            .bindUntilJavaShutdown(java.time.Duration.ofMinutes(1), server -> ready(server.port()));
    }

    static void coroutines() throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(HOST, 0), 0);
        server.createContext("/", exchange -> BuildersKt.launch(GlobalScope.INSTANCE, Dispatchers.getIO(), CoroutineStart.DEFAULT, (scope, rest) -> {
            try (exchange) {
                exchange.getResponseHeaders().add("X-Slow", answer());
                exchange.sendResponseHeaders(200, -1);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            return Unit.INSTANCE;
        }));
        // That starts the thread which keeps the coroutines' timers.
        BuildersKt.launch(GlobalScope.INSTANCE, Dispatchers.getDefault(), CoroutineStart.DEFAULT, (scope, rest) -> DelayKt.delay(600_000, rest));
        server.start();
        ready(server.getAddress().getPort());
    }

    public static void main(String[] args) throws Exception {
        locked = new File(args[1], "locked");
        switch (args[0]) {
            case "tomcat" -> tomcat(args[1]);
            case "jetty" -> jetty();
            case "reactor" -> reactor();
            default -> coroutines();
        }
    }
}
