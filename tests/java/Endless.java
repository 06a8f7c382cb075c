import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.LockSupport;

/**
 * A method that never returns, as a task, on a thread or on a virtual thread, beside tasks that do return.
 *
 * <p>Each step makes an object that the optimising compiler does away with. So the bytes allocated tell whether the
 * method is compiled, with no clock.
 */
@SuppressWarnings("serial")
public final class Endless {
    static volatile long steps;
    static volatile long briefs;

    static final class Pair {
        final long first;
        final long second;

        Pair(long first, long second) {
            this.first = first;
            this.second = second;
        }
    }

    static final class Simulation extends RecursiveAction implements Runnable {
        static void tick() {
            steps += 10_000;
        }

        @Override
        public void run() {
            compute();
        }

        @Override
        protected void compute() {
            long x = 1;
            while (x != 0) {
                for (int i = 0; i < 10_000; i++) {
                    Pair pair = new Pair(x, i);
                    x = (pair.first * 31 + pair.second) | 1;
                }
                Stage.sink = x;
                tick();
            }
        }
    }

    /** One of these is nearly always running, each in a loop and with the same stack as the last. */
    static final class Brief extends RecursiveAction {
        @Override
        protected void compute() {
            long x = Stage.sink;
            for (int i = 0; i < 500_000; i++) {
                x = x * 31 + (x >>> 7);
            }
            Stage.sink = x;
            briefs++;
            new Brief().fork();
        }
    }

    /** A loop that ends with its thread. */
    static final class Leg implements Runnable {
        @Override
        public void run() {
            for (long end = Stage.after(0.1); Stage.before(end); ) {
                steps += 10_000;
                LockSupport.parkNanos(1_000_000);
            }
        }
    }

    static void relay() {
        while (true) {
            Thread thread = new Thread(new Leg());
            thread.start();
            while (thread.isAlive()) {
                LockSupport.parkNanos(1_000_000);
            }
        }
    }

    static long allocated() {
        com.sun.management.ThreadMXBean threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        return Arrays.stream(threads.getThreadAllocatedBytes(threads.getAllThreadIds())).sum();
    }

    static boolean isCompiled() {
        long bytes = allocated();
        long before = steps;
        // Two more ends mean that a whole brief task has run since the question was asked.
        for (long ended = briefs; steps - before < 1_000_000 || briefs - ended < 2; ) {
            LockSupport.parkNanos(1_000_000);
        }
        return allocated() - bytes < steps - before;
    }

    static ThreadFactory virtualThreads() throws ReflectiveOperationException {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        return (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
    }

    public static void main(String[] args) throws ReflectiveOperationException {
        new ForkJoinPool(1).execute(new Brief());
        Simulation simulation = new Simulation();
        if (args[0].equals("task")) {
            new ForkJoinPool(1).execute((RecursiveAction) simulation);
        } else if (args[0].equals("relay")) {
            new Thread(Endless::relay).start();
        } else {
            ThreadFactory factory = args[0].equals("virtual") ? virtualThreads() : Thread::new;
            factory.newThread(simulation).start();
        }
        do {
            System.out.println("compiled=" + isCompiled());
        } while (Stage.pause("ready") != null);
        System.exit(0);
    }
}
