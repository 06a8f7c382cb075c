import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryUsage;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps a worker busy in a JVM that has used up one kind of room, and that survives if it is left alone.
 *
 * <p>Once the room is gone, it allocates nothing and loads no class. Each line of input has it use the room again.
 */
@SuppressWarnings("serial")
public final class Cramped {
    private static final byte[] READY = "ready\n".getBytes();
    private static final List<Object> KEPT = new ArrayList<>();
    private static Link chain;
    private static volatile boolean isCounting;

    static final class Work extends RecursiveAction {
        @Override
        protected void compute() {
            Stage.burn(100_000);
        }
    }

    /** It is no lambda, since linking one fails when the code cache is full. */
    static final class Feeder implements Runnable {
        private final ForkJoinPool pool = new ForkJoinPool(1);
        private final Work work = new Work();

        void once() {
            work.reinitialize();
            pool.execute(work);
            while (!work.isDone()) {
                LockSupport.parkNanos(200_000);
            }
        }

        @Override
        public void run() {
            while (true) {
                once();
            }
        }
    }

    static final class Link {
        final Link next;
        final byte[] load;

        Link(Link next, int bytes) {
            this.next = next;
            this.load = bytes == 0 ? null : new byte[bytes];
        }
    }

    static final class Empty {}

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static int length(Link link) {
        return link == null ? 0 : length(link.next) + 1;
    }

    static MemoryUsage usage(String pool) {
        for (MemoryPoolMXBean bean : ManagementFactory.getMemoryPoolMXBeans()) {
            if (bean.getName().equals(pool)) {
                return bean.getUsage();
            }
        }
        throw new IllegalArgumentException(pool);
    }

    static long left(String pool) {
        MemoryUsage usage = usage(pool);
        return usage.getMax() - usage.getCommitted();
    }

    static void fillWithClasses(String pool, long leave) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = Cramped.class.getResourceAsStream("Cramped$Empty.class")) {
            for (int b = in.read(); b >= 0; b = in.read()) {
                bytes.write(b);
            }
        }
        System.out.println("left=" + left(pool));
        while (left(pool) > leave) {
            KEPT.add(new Loader().define(bytes.toByteArray()));
        }
        System.out.println("left=" + left(pool));
    }

    static void fillHeap(long leave) {
        try {
            while (true) {
                chain = new Link(chain, 4000);
            }
        } catch (OutOfMemoryError full) {
            for (int i = 0; i < leave / 4000; i++) {
                chain = chain.next;
            }
        }
    }

    /** Under -Xcomp, each method that this reaches is compiled. */
    static void compileMore() {
        try {
            KEPT.add(String.format("%,.2f %tc", new java.math.BigDecimal("1e30"), new java.util.Date()));
        } catch (VirtualMachineError | LinkageError full) {
            // The cache has no room even for the stubs of a new class.
        }
    }

    static void useDescriptors(int leave) throws IOException {
        List<InputStream> opened = new ArrayList<>();
        try {
            while (true) {
                opened.add(new FileInputStream("/dev/null"));
            }
        } catch (IOException full) {
            KEPT.add(opened);
        }
        for (int i = 0; i < leave; i++) {
            opened.get(i).close();
        }
    }

    /** The recursion is too deep for the interpreter, so it is compiled first. */
    static void recurse() {
        for (int i = 0; i < 50; i++) {
            chain = new Link(chain, 0);
        }
        for (int i = 0; i < 100_000; i++) {
            Stage.sink = length(chain);
        }
        for (int i = 0; i < 16_000; i++) {
            chain = new Link(chain, 0);
        }
        Stage.sink = length(chain);
    }

    static void daemon(Runnable body) {
        Thread thread = new Thread(body);
        thread.setDaemon(true);
        thread.start();
    }

    static void sleepForEver() {
        while (true) {
            LockSupport.park();
        }
    }

    /** Compiled, these loops have no safepoint poll, unless the collector asks for some. */
    static long count(int rounds, int steps) {
        long x = 1;
        for (int i = 0; i < rounds; i++) {
            for (int j = 0; j < steps; j++) {
                x = x * 31 + (x >>> 7);
            }
        }
        return x;
    }

    static void avoidSafepoints() {
        daemon(() -> {
            for (int i = 0; i < 50_000; i++) {
                Stage.sink = count(20, 100);
            }
            isCounting = true;
            Stage.sink = count(Integer.MAX_VALUE, 1 << 30);
        });
        while (!isCounting) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    /** Has the JVM's only safepoint so far wait for about two seconds. */
    static void delaySafepoint() {
        for (int i = 0; i < 50_000; i++) {
            Stage.sink = count(20, 100);
        }
        long start = Stage.threadCpu();
        Stage.sink = count(100, 1 << 20);
        int rounds = (int) (100 * 2e9 / (Stage.threadCpu() - start));
        daemon(() -> {
            LockSupport.parkNanos(50_000_000);
            System.gc();
        });
        Stage.sink = count(rounds, 1 << 20);
        LockSupport.parkNanos(100_000_000);
    }

    static void useUp(String room, long amount) throws IOException {
        switch (room) {
            case "Metaspace":
            case "Compressed Class Space":
                fillWithClasses(room, amount);
                break;
            case "heap":
                fillHeap(amount);
                break;
            case "code":
                compileMore();
                break;
            case "descriptors":
                useDescriptors((int) amount);
                break;
            case "stack":
                recurse();
                break;
            case "threads":
                for (int i = 0; i < amount; i++) {
                    daemon(Cramped::sleepForEver);
                }
                break;
            case "inodes":
                try {
                    while (true) {
                        File.createTempFile("filler", null);
                    }
                } catch (IOException full) {
                    break;
                }
            case "slow safepoint":
                delaySafepoint();
                break;
            case "safepoints":
            case "polls":
                avoidSafepoints();
                break;
            default:
                break;
        }
    }

    public static void main(String[] args) throws IOException {
        Feeder feeder = new Feeder();
        for (int i = 0; i < 100; i++) {
            feeder.once();
        }
        daemon(feeder);
        boolean recurses = args[0].equals("stack");
        boolean collects = args[0].equals("safepoints");
        System.out.write(READY, 0, 0);
        // System.in would allocate its buffer at the first read, when there may be no room for it.
        InputStream steps = new FileInputStream(FileDescriptor.in);
        if (args[args.length - 1].equals("later")) {
            Stage.pause("roomy");
        }
        useUp(args[0], args.length > 1 ? Long.parseLong(args[1]) : 0);
        System.out.write(READY, 0, READY.length);
        while (steps.read() >= 0) {
            if (recurses) {
                Stage.sink = length(chain);
            } else if (collects) {
                System.gc();
            }
            System.out.write(READY, 0, READY.length);
        }
        chain = null;
    }
}
