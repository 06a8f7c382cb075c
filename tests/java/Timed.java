import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads call a method, of whose calls one in a hundred is slow: it sleeps, computes, or sleeps and throws. For each that may have
 * taken long, it prints the time by a clock inside the call and by one around it.
 */
public final class Timed {
    static final int CALLS = 1500;
    static final long SLOW = 10_000_000;

    static final class Api {
        final long[] inside;

        Api(double unused, long[] inside) {
            this.inside = unused > 0 ? inside : null;
        }

        static void backOff(long nanos) {
            long until = System.nanoTime() + nanos;
            while (System.nanoTime() < until) {
                LockSupport.parkNanos(until - System.nanoTime());
            }
        }

        static void compute(long nanos) {
            long until = System.nanoTime() + nanos;
            while (System.nanoTime() < until) {
                Stage.burn(1000);
            }
        }

        long handle(int call, String name) {
            long start = System.nanoTime();
            try {
                if (call % 300 == 7) {
                    backOff(call == 307 && name.endsWith("0") ? 200_000_000 : 20_000_000);
                } else if (call % 300 == 107) {
                    compute(15_000_000);
                } else if (call % 300 == 207) {
                    backOff(12_000_000);
                    throw new IllegalStateException();
                }
                return start;
            } finally {
                inside[0] = System.nanoTime() - start;
            }
        }
    }

    static void work(String name, StringBuilder log) {
        Api api = new Api(1, new long[1]);
        for (int call = 0; call < CALLS; call++) {
            long start = System.nanoTime();
            try {
                api.handle(call, name);
            } catch (IllegalStateException e) {
                Stage.sink++;
            }
            long around = System.nanoTime() - start;
            if (around >= SLOW) {
                log.append(api.inside[0]).append(',').append(around).append(';');
            }
        }
    }

    static ThreadFactory virtualThreads() throws ReflectiveOperationException {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        return (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
    }

    public static void main(String[] args) throws Exception {
        ThreadFactory factory = args[0].equals("virtual") ? virtualThreads() : Thread::new;
        Api.backOff(1);
        Stage.pause("ready");
        List<Thread> threads = new ArrayList<>();
        List<StringBuilder> logs = new ArrayList<>();
        for (int i = 0; i < 3; i++) {
            String name = "a handler of requests, number " + i;
            StringBuilder log = new StringBuilder(name + "=");
            threads.add(factory.newThread(() -> work(name, log)));
            threads.get(i).setName(name);
            threads.get(i).start();
            logs.add(log);
        }
        for (int i = 0; i < 3; i++) {
            threads.get(i).join();
            System.out.println(logs.get(i));
        }
        System.out.println("calls=" + 3 * CALLS);
        Stage.pause("done");
    }
}
