import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.Future;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.IntConsumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Programs that hang or are slow, each a method. Its healthy twin is the same program with fjbpf's advice applied.
 *
 * <p>The arguments are the method, "sick" or "healthy", and a size. It prints "ready" once it is under way, and after a line of input
 * how much it has got done, how long that took on average, and its threads.
 */
@SuppressWarnings("serial")
public final class Incidents {
    static final LongAdder DONE = new LongAdder();
    static final LongAdder WAITED = new LongAdder();
    static final int CPUS = Runtime.getRuntime().availableProcessors();
    static boolean sick;
    static int size;
    static Object garbage;
    static long sink;

    interface Work {
        void run() throws Exception;
    }

    static void start(String name, Work work) {
        new Thread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name).start();
    }

    /** Each makes one request after another. */
    static void clients(int count, Work request) {
        for (int i = 0; i < count; i++) {
            start("client-" + i, () -> {
                while (true) {
                    long began = System.nanoTime();
                    request.run();
                    served(began);
                }
            });
        }
    }

    static void served(long began) {
        WAITED.add(System.nanoTime() - began);
        DONE.increment();
    }

    /** About so many microseconds of arithmetic. */
    static void work(int micros) {
        long x = System.nanoTime() | 1;
        for (int i = 0; i < 600 * micros; i++) x = x * 31 + (x >>> 7) + i;
        if (x == 0) sink++;
    }

    static void remoteCall(int millis) {
        LockSupport.parkNanos(1_000_000L * millis);
    }

    static final class Range extends RecursiveAction {
        final int from;
        final int to;
        final int cutOff;
        final transient IntConsumer body;

        Range(int from, int to, int cutOff, IntConsumer body) {
            this.from = from;
            this.to = to;
            this.cutOff = cutOff;
            this.body = body;
        }

        @Override
        protected void compute() {
            if (to - from <= cutOff) {
                for (int i = from; i < to; i++) body.accept(i);
            } else {
                invokeAll(new Range(from, (from + to) / 2, cutOff, body), new Range((from + to) / 2, to, cutOff, body));
            }
        }
    }

    /** One parallel job after another, which no outside thread helps with. */
    static void jobs(ForkJoinPool pool, int items, int cutOff, IntConsumer body) {
        clients(1, () -> {
            CountDownLatch over = new CountDownLatch(1);
            pool.execute(() -> {
                new Range(0, items, cutOff, body).invoke();
                over.countDown();
            });
            over.await();
        });
    }

    static void blockManaged(Runnable call) {
        try {
            ForkJoinPool.managedBlock(new ForkJoinPool.ManagedBlocker() {
                @Override
                public boolean block() {
                    call.run();
                    return true;
                }

                @Override
                public boolean isReleasable() {
                    return false;
                }
            });
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    // Hangs.

    static final class Table {
        static final int FIRST = sick ? sum() : 0;

        static int sum() {
            return IntStream.range(0, 64).parallel().map(i -> cell(i)).sum();
        }

        static int cell(int i) {
            work(1000);
            return i;
        }
    }

    static void streamInInitialiser() {
        clients(size, Table::sum);
    }

    static void awaitStep(CountDownLatch before) throws InterruptedException {
        before.await();
    }

    static void queuedOpener() {
        ForkJoinPool pool = new ForkJoinPool(2 * size);
        clients(1, () -> {
            CountDownLatch opened = new CountDownLatch(1);
            CompletableFuture<Void> gate = new CompletableFuture<>();
            CountDownLatch over = new CountDownLatch(4 * size);
            for (int i = 0; i < 4 * size; i++) {
                if (sick) {
                    pool.submit(() -> {
                        awaitStep(opened);
                        over.countDown();
                        return null;
                    });
                } else {
                    gate.thenRunAsync(over::countDown, pool);
                }
            }
            remoteCall(20);
            pool.execute(() -> {
                opened.countDown();
                gate.complete(null);
            });
            over.await();
        });
    }

    static final class Account {}

    static void transfer(Account from, Account to) {
        synchronized (from) {
            work(200);
            synchronized (to) { work(1); }
        }
    }

    static void lockOrder() {
        Account[] accounts = {new Account(), new Account()};
        clients(2 * size, () -> {
            int first = sick ? ThreadLocalRandom.current().nextInt(2) : 0;
            if (sick) {
                synchronized (accounts[first]) {
                    remoteCall(12); // Longer than the pause below, so that the clients soon meet.
                    transfer(accounts[first], accounts[1 - first]);
                }
            } else {
                transfer(accounts[0], accounts[1]);
            }
            remoteCall(10);
        });
    }

    static void update(Lock lock, boolean isValid) {
        lock.lock();
        if (isValid || !sick) lock.unlock();
    }

    static void lostLock() throws Exception {
        Lock lock = new ReentrantLock();
        Executors.newSingleThreadExecutor().submit(() -> update(lock, false)).get();
        clients(2 * size, () -> {
            update(lock, true);
            remoteCall(5);
        });
    }

    static void refresh(ReentrantReadWriteLock lock) {
        lock.readLock().lock();
        if (!sick) lock.readLock().unlock();
        lock.writeLock().lock();
        lock.writeLock().unlock();
    }

    static void readThenWrite() {
        ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
        clients(size, () -> {
            refresh(lock);
            remoteCall(5);
        });
    }

    static final class Node {
        volatile Node next;
    }

    static Node last(Node node) {
        while (node.next != null) node = node.next;
        return node;
    }

    static void endlessLoop() {
        Node first = new Node();
        first.next = new Node();
        first.next.next = sick ? first : null;
        clients(size, () -> {
            last(first);
            remoteCall(5);
        });
    }

    static void awaitReply(Object session, CompletableFuture<Void> reply) {
        if (sick) {
            synchronized (session) { reply.join(); }
        } else {
            reply.join();
        }
    }

    static void waitUnderLock() {
        ScheduledExecutorService reader = Executors.newScheduledThreadPool(1);
        clients(size, () -> {
            Object session = new Account();
            CompletableFuture<Void> reply = new CompletableFuture<>();
            reader.schedule(() -> {
                synchronized (session) { reply.complete(null); }
            }, 20, TimeUnit.MILLISECONDS);
            awaitReply(session, reply);
        });
    }

    static void query(Semaphore connections) throws InterruptedException {
        connections.acquire();
        remoteCall(2);
        if (!sick || ThreadLocalRandom.current().nextBoolean()) connections.release();
    }

    static void leakedPermits() {
        Semaphore connections = new Semaphore(4 * size);
        clients(4 * size, () -> query(connections));
    }

    static void neverCompleted() {
        ExecutorService loader = Executors.newCachedThreadPool();
        clients(2 * size, () -> {
            CompletableFuture<String> value = new CompletableFuture<>();
            loader.execute(() -> {
                if (!sick) value.complete("missing");
            });
            value.join();
            remoteCall(5);
        });
    }

    static void ask(Socket peer) throws IOException {
        try {
            peer.getInputStream().read();
        } catch (SocketTimeoutException e) {
            sink++;
        }
    }

    static void silentPeer() throws IOException {
        ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        garbage = server;
        ThreadLocal<Socket> own = new ThreadLocal<>();
        clients(2 * size, () -> {
            if (own.get() == null) own.set(new Socket(server.getInetAddress(), server.getLocalPort()));
            own.get().setSoTimeout(sick ? 0 : 20);
            synchronized (sick ? server : own.get()) { ask(own.get()); }
        });
    }

    static void drain(SelectionKey key) throws IOException {
        if (((SocketChannel) key.channel()).read(ByteBuffer.allocate(64)) < 0 && !sick) key.channel().close();
    }

    /** Peers have gone, and the event loop that goes round their sockets takes a CPU from the requests. */
    static void closedPeers() throws IOException {
        ServerSocketChannel server = ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        Selector selector = Selector.open();
        for (int i = 0; i < 8 * size; i++) {
            SocketChannel.open(server.getLocalAddress()).close();
            server.accept().configureBlocking(false).register(selector, SelectionKey.OP_READ);
        }
        start("loop", () -> {
            while (true) {
                selector.select();
                for (SelectionKey key : selector.selectedKeys()) drain(key);
                selector.selectedKeys().clear();
            }
        });
        clients(CPUS, () -> work(1000));
    }

    static void runChild() throws Exception {
        ProcessBuilder child = new ProcessBuilder("head", "-c", "200000", "/dev/zero");
        (sick ? child : child.redirectOutput(new File("/dev/null"))).start().waitFor();
    }

    static void unreadOutput() {
        clients(size, () -> {
            runChild();
            remoteCall(100);
        });
    }

    // Contention.

    static void callUnderLock() {
        Object cache = new Account();
        clients(4 * size, () -> {
            if (!sick) remoteCall(5);
            synchronized (cache) {
                if (sick) remoteCall(5);
            }
        });
    }

    static void workUnderLock() {
        Lock shared = new ReentrantLock();
        jobs(new ForkJoinPool(2), 16 * size, 1, i -> {
            Lock lock = sick ? shared : new ReentrantLock();
            blockManaged(lock::lock);
            work(10_000);
            lock.unlock();
        });
    }

    static void draw(Random random) {
        double sum = 0;
        for (int i = 0; i < 20_000; i++) sum += random.nextDouble();
        if (sum == 0) sink++;
    }

    static void sharedRandom() {
        Random shared = new Random(1);
        clients(CPUS * size, () -> draw(sick ? shared : ThreadLocalRandom.current()));
    }

    static void sharedCounter() {
        AtomicLong shared = new AtomicLong();
        LongAdder striped = new LongAdder();
        clients(CPUS * size, () -> {
            for (int i = 0; i < 20_000; i++) {
                if (sick) shared.incrementAndGet(); else striped.increment();
            }
        });
    }

    // Queues.

    static void smallExecutor() {
        ExecutorService database = Executors.newFixedThreadPool((sick ? 2 : 16) * size);
        clients(16 * size, () -> database.submit(() -> remoteCall(20)).get());
    }

    static void fewConsumers() {
        BlockingQueue<Account> queue = new ArrayBlockingQueue<>(8);
        for (int i = 0; i < (sick ? 2 : 16) * size; i++) {
            start("consumer-" + i, () -> {
                while (queue.take() != null) remoteCall(20);
            });
        }
        clients(4 * size, () -> {
            queue.put(new Account());
            LockSupport.parkNanos(10_000_000);
        });
    }

    static void fewPermits() {
        Semaphore connections = new Semaphore((sick ? 2 : 16) * size);
        clients(16 * size, () -> {
            connections.acquire();
            remoteCall(20);
            connections.release();
            remoteCall(1);
        });
    }

    static void slowJob() {
        ScheduledExecutorService shared = Executors.newScheduledThreadPool(1);
        Executor own = sick ? Runnable::run : Executors.newSingleThreadExecutor();
        shared.scheduleWithFixedDelay(() -> own.execute(() -> remoteCall(300)), 0, 400, TimeUnit.MILLISECONDS);
        clients(size, () -> shared.schedule(() -> {}, 20, TimeUnit.MILLISECONDS).get());
    }

    static void lopsidedLanes() {
        ExecutorService[] lanes = new ExecutorService[8];
        for (int i = 0; i < lanes.length; i++) {
            String name = "lane-" + i;
            lanes[i] = Executors.newSingleThreadExecutor(task -> new Thread(task, name));
            lanes[i].execute(() -> {});
        }
        AtomicLong keys = new AtomicLong();
        clients(8, () -> {
            long key = 4 * keys.incrementAndGet();
            lanes[(int) ((sick ? key : key / 4) % lanes.length)].submit(() -> remoteCall(10 * size)).get();
        });
    }

    static void longTaskOnLoop() {
        ExecutorService loop = Executors.newSingleThreadExecutor();
        ExecutorService slow = sick ? loop : Executors.newSingleThreadExecutor();
        start("login", () -> {
            while (true) {
                slow.submit(() -> work(100_000)).get();
                remoteCall(250);
            }
        });
        for (int i = 0; i < 6 * size; i++) {
            start("caller-" + i, () -> {
                while (true) {
                    long began = System.nanoTime();
                    loop.submit(() -> {}).get();
                    served(began);
                    remoteCall(10);
                }
            });
        }
    }

    static void joinAtOnce() {
        ForkJoinPool pool = new ForkJoinPool(2);
        clients(1, () -> {
            Stream<CompletableFuture<Void>> parts = IntStream.range(0, 4 * size).mapToObj(i -> CompletableFuture.runAsync(() -> work(20_000), pool));
            (sick ? parts : parts.collect(Collectors.toList()).stream()).forEach(CompletableFuture::join);
        });
    }

    static final class Mailbox extends RecursiveAction {
        @Override
        protected void compute() {
            work(50);
            getPool().execute(new Mailbox());
        }
    }

    static void mailboxes() {
        ForkJoinPool pool = new ForkJoinPool(2, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true);
        Executor urgent = sick ? pool : Executors.newSingleThreadExecutor();
        for (int i = 0; i < 4 * size; i++) pool.execute(new Mailbox());
        remoteCall(100);
        clients(1, () -> {
            CountDownLatch reply = new CountDownLatch(1);
            urgent.execute(reply::countDown);
            reply.await();
            remoteCall(10);
        });
    }

    static void requestsInPool(int workers, boolean isManaged) {
        ForkJoinPool pool = new ForkJoinPool(workers);
        clients(16 * size, () -> {
            CountDownLatch reply = new CountDownLatch(1);
            pool.execute(() -> {
                work(100);
                if (isManaged) blockManaged(() -> remoteCall(20)); else remoteCall(20);
                reply.countDown();
            });
            reply.await();
        });
    }

    static void blockedPool() {
        requestsInPool(1, !sick);
    }

    static void narrowPool() {
        requestsInPool(sick ? 1 : 16 * size, false);
    }

    /** The CPUs are full of other work, so the sleeping worker keeps none idle. Both twins are the same, and nothing is wrong. */
    static void choresBesideWork() {
        clients(2 * CPUS * size, () -> work(10_000));
        ForkJoinPool pool = new ForkJoinPool(1);
        for (int i = 0; i < 10_000; i++) pool.execute(() -> remoteCall(10));
    }

    static void reload(CompletableFuture<Void> reply) {
        reply.join();
    }

    static void spareLimit() {
        ScheduledExecutorService remote = Executors.newScheduledThreadPool(1);
        Executor common = ForkJoinPool.commonPool()::execute;
        start("refresher", () -> {
            while (true) {
                for (int i = 0; i < 10 * size; i++) {
                    long began = System.nanoTime();
                    CompletableFuture<Void> reply = new CompletableFuture<>();
                    remote.schedule(() -> reply.complete(null), 500, TimeUnit.MILLISECONDS);
                    (sick ? CompletableFuture.runAsync(() -> reload(reply), common) : reply).thenRun(() -> served(began));
                }
                remoteCall(10);
            }
        });
    }

    // Threads.

    static void threadPerFuture() {
        Executor pool = Executors.newFixedThreadPool(CPUS);
        clients(size, () -> {
            List<CompletableFuture<Void>> parts = new ArrayList<>();
            for (int i = 0; i < 8; i++) parts.add(sick ? CompletableFuture.runAsync(() -> work(20)) : CompletableFuture.runAsync(() -> work(20), pool));
            parts.forEach(CompletableFuture::join);
            remoteCall(5);
        });
    }

    static void threadPerRequest() {
        ExecutorService kept = Executors.newFixedThreadPool(size);
        clients(size, () -> {
            CountDownLatch over = new CountDownLatch(1);
            Runnable request = () -> {
                work(100);
                over.countDown();
            };
            if (sick) new Thread(request).start(); else kept.execute(request);
            over.await();
        });
    }

    static void leakedPools() {
        ExecutorService shared = Executors.newFixedThreadPool(size);
        clients(size, () -> {
            (sick ? Executors.newFixedThreadPool(1) : shared).submit(() -> work(100)).get();
            remoteCall(25);
        });
    }

    // Exceptions.

    static void save(String amount, long began) {
        work(100);
        sink = Long.parseLong(sick ? amount : amount.replace(',', '0'));
        served(began);
    }

    static void flush(int round) {
        if (round == 100) throw new IllegalStateException("the store is away");
        served(System.nanoTime());
    }

    static void deadTimer() {
        AtomicLong rounds = new AtomicLong();
        Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> {
            int round = (int) rounds.incrementAndGet();
            if (sick) {
                flush(round);
                return;
            }
            try {
                flush(round);
            } catch (IllegalStateException e) {
                garbage = e;
            }
        }, 0, 20, TimeUnit.MILLISECONDS);
    }

    static void unreadFutures() {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        start("importer", () -> {
            while (true) {
                for (int i = 0; i < 4 * size; i++) {
                    String amount = i % 2 == 0 ? "12" : "12,5";
                    long began = System.nanoTime();
                    if (i % 4 < 2) pool.submit(() -> save(amount, began)); else CompletableFuture.runAsync(() -> save(amount, began), pool);
                }
                remoteCall(10);
            }
        });
    }

    /** Tasks throw here too, but they are caught or their futures are read. Both twins are the same, and nothing is wrong. */
    static void readFutures() {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        clients(size, () -> {
            pool.submit(() -> {
                try {
                    return Long.parseLong("12,5");
                } catch (NumberFormatException e) {
                    return 0L;
                }
            }).get();
            Future<Long> refused = pool.submit(() -> Long.parseLong("twelve"));
            try {
                refused.get();
            } catch (java.util.concurrent.ExecutionException e) {
                work(1000);
            }
            remoteCall(20);
        });
    }

    static final class Absent extends RuntimeException {}

    static int field(int index) {
        if (index % 2 == 0) return index;
        if (sick) throw new Absent();
        return -1;
    }

    static int filter(int depth) {
        if (depth > 0) return filter(depth - 1) + 1;
        int sum = 0;
        for (int i = 0; i < 8; i++) {
            try {
                sum += field(i);
            } catch (Absent e) {
                sum--;
            }
        }
        work(10);
        return sum;
    }

    static void exceptionsForFlow() {
        clients(size, () -> sink = filter(150));
    }

    // Pauses.

    static void advance() {
        if (sick) System.gc();
    }

    static void collectsOften() {
        garbage = IntStream.range(0, 300_000).mapToObj(Integer::toString).collect(Collectors.toList());
        Executors.newScheduledThreadPool(1).scheduleWithFixedDelay(Incidents::advance, 0, 50, TimeUnit.MILLISECONDS);
        clients(2 * size, () -> remoteCall(2));
    }

    static long checksum(int steps) {
        long x = sink;
        for (int i = 0; i < steps; i++) x = x * 31 + (x >>> 7) + i;
        return x;
    }

    static void longLoop() {
        for (int i = 0; i < 20_000; i++) sink = checksum(1000);
        start("checker", () -> {
            while (true) sink = checksum(sick ? 200_000_000 : 100_000);
        });
        clients(size, () -> {
            for (int i = 0; i < 100 / size; i++) garbage = new byte[10_000];
            remoteCall(1);
        });
    }

    static void listThreads(ThreadMXBean threads) {
        if (sick) {
            for (long id : threads.getAllThreadIds()) garbage = threads.getThreadInfo(id, 8);
        } else {
            garbage = threads.getThreadInfo(threads.getAllThreadIds());
        }
    }

    static void pollsThreads() {
        for (int i = 0; i < 500; i++) start("input-" + i, () -> Thread.sleep(Long.MAX_VALUE));
        start("monitor", () -> {
            while (true) {
                listThreads(ManagementFactory.getThreadMXBean());
                remoteCall(20);
            }
        });
        clients(1, () -> work(200 * size));
    }

    static void directBuffers() {
        ByteBuffer kept = ByteBuffer.allocateDirect(1 << 20);
        garbage = new long[200_000][2];
        clients(1, () -> {
            sink += (sick ? ByteBuffer.allocateDirect(1 << 20) : kept).get(0);
            work(500 * size);
        });
    }

    static void largeArrays() {
        long[][] live = new long[600_000][2];
        clients(1, () -> {
            garbage = new byte[sick ? 4 << 20 : 4 << 10];
            live[0][0]++;
            work(300);
        });
    }

    static void keepsGarbage() {
        long[][] kept = new long[400_000][12];
        jobs(new ForkJoinPool(2), kept.length, 10_000, i -> {
            if (sick) kept[i] = new long[12];
            kept[i][0] += i;
        });
    }

    static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(it -> it.getCollectionCount()).sum();
    }

    /** Scanning its array is one piece of work, unless the collector cuts that into strides. Only the JVM's options make it sick. */
    static void wideArray() {
        clients(1, () -> {
            Object[] wide = new Object[7_000_000];
            java.util.Arrays.fill(wide, DONE);
            garbage = wide;
            for (long count = collections(); count == collections(); ) wide[0] = new byte[1_000_000];
        });
    }

    // Fork/join.

    static void tinyTasks() {
        int[] cells = new int[size << 20];
        jobs(new ForkJoinPool(2), cells.length, sick ? 1 : 100_000, i -> cells[i] = cells[i] * 31 + i);
    }

    static void oneLongTask() {
        jobs(new ForkJoinPool(2), 100, 1, i -> work(size * (!sick ? 1000 : i == 99 ? 80_000 : 200)));
    }

    static void unsplitJob() {
        jobs(new ForkJoinPool(2), 100, sick ? 100 : 1, i -> work(3000 + 500 * size));
    }

    static void unsplitStream() {
        List<Integer> items = IntStream.range(0, 200).boxed().collect(Collectors.toList());
        clients(1, () -> {
            Stream<Integer> source = sick ? Stream.of(items).flatMap(List::stream) : items.stream();
            Stream.concat(source, Stream.of(0)).parallel().forEach(item -> work(200 * size));
        });
    }

    static void smallJobs() {
        ForkJoinPool pool = new ForkJoinPool(2);
        clients(1, () -> {
            if (sick) {
                CountDownLatch over = new CountDownLatch(1);
                pool.execute(over::countDown);
                over.await();
            }
            work(50);
        });
    }

    static void tooManyWorkers() {
        ForkJoinPool pool = new ForkJoinPool(sick ? 4 * CPUS * size : CPUS);
        start("feeder", () -> {
            while (true) {
                List<ForkJoinTask<?>> parts = new ArrayList<>();
                for (int i = 0; i < 64 * size; i++) {
                    parts.add(pool.submit(() -> {
                        long began = System.nanoTime();
                        work(20_000);
                        served(began);
                    }));
                }
                for (ForkJoinTask<?> part : parts) {
                    while (!part.isDone()) remoteCall(1);
                }
            }
        });
    }

    static void busyNeighbours() {
        for (int i = 0; sick && i < 3 * CPUS * size; i++) {
            start("neighbour-" + i, () -> {
                while (true) work(1000);
            });
        }
        ForkJoinPool pool = new ForkJoinPool(CPUS);
        clients(2 * CPUS, () -> {
            CountDownLatch over = new CountDownLatch(1);
            pool.execute(() -> {
                work(20_000);
                over.countDown();
            });
            over.await();
        });
    }

    public static final class Plugin {
        static {
            LockSupport.parkNanos(10_000_000);
        }
    }

    static ExecutorService virtualThreads() throws ReflectiveOperationException {
        return (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    }

    static void pinnedInInitialiser() throws Exception {
        ExecutorService threads = virtualThreads();
        URL[] path = {Incidents.class.getProtectionDomain().getCodeSource().getLocation()};
        clients(4 * CPUS * size, () -> {
            try (URLClassLoader loader = new URLClassLoader(path, null)) {
                if (!sick) Class.forName(Plugin.class.getName(), true, loader);
                threads.submit(() -> Class.forName(Plugin.class.getName(), true, loader)).get();
            }
        });
    }

    /** By the flag in the table, reflection goes through native code. */
    static void pinnedUnderNative() throws Exception {
        ExecutorService threads = sick ? virtualThreads() : Executors.newCachedThreadPool();
        Method call = Incidents.class.getDeclaredMethod("remoteCall", int.class);
        clients(8 * CPUS * size, () -> threads.submit(() -> call.invoke(null, 10)).get());
    }

    static void load(Object key) {
        if (sick) {
            synchronized (key) { remoteCall(10); }
        } else {
            remoteCall(10);
        }
    }

    static void pinnedCarriers() throws Exception {
        ExecutorService threads = virtualThreads();
        clients(8 * CPUS * size, () -> threads.submit(() -> load(new Account())).get());
    }

    /** A long queue that moves: each waits for seconds, and the few that are at work are virtual too. */
    static void virtualQueue() throws Exception {
        Semaphore connections = new Semaphore((sick ? 25 : 2000) * size, true);
        virtualClients(2000 * size, () -> {
            connections.acquire();
            remoteCall(100);
            connections.release();
        });
    }

    static void virtualLeak() throws Exception {
        Semaphore connections = new Semaphore(200 * size);
        virtualClients(20 * size, () -> query(connections));
    }

    static void virtualClients(int count, Work request) throws Exception {
        ExecutorService threads = virtualThreads();
        for (int i = 0; i < count; i++) {
            threads.submit(() -> {
                while (true) {
                    long began = System.nanoTime();
                    request.run();
                    served(began);
                }
            });
        }
    }

    public static void main(String[] args) throws Exception {
        sick = args[1].equals("sick");
        size = Integer.parseInt(args[2]);
        Incidents.class.getDeclaredMethod(args[0]).invoke(null);
        Thread.sleep(600);
        long began = System.nanoTime();
        DONE.reset();
        WAITED.reset();
        Stage.pause("ready");
        System.out.println("per_second=" + DONE.sum() * 1e9 / (System.nanoTime() - began));
        System.out.println("mean_ms=" + WAITED.sum() / 1e6 / DONE.sum());
        System.out.println("threads=" + Thread.activeCount());
        Runtime.getRuntime().halt(0);
    }
}
