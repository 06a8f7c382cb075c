import java.util.Arrays;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;

/**
 * Virtual threads that park on their way down a chain of calls and at its end, and work there when they are resumed.
 * It prints the chain as the JVM gives it, root first.
 */
public final class Resumed {
    static volatile String chain;

    static void work() {
        if (chain == null) {
            StackTraceElement[] trace = new Throwable().getStackTrace();
            chain = Arrays.asList(trace).subList(1, trace.length).reversed().stream()
                .filter(frame -> frame.getClassName().equals("Resumed"))
                .map(frame -> "Resumed." + frame.getMethodName() + ":" + frame.getLineNumber())
                .collect(Collectors.joining(";"));
        }
        for (int i = 0; i < 20; i++) {
            LockSupport.parkNanos(200_000);
            // Now and then a collection begins and ends while the thread stays on its carrier.
            Stage.burn(i == 10 ? 5_000_000 : 100_000);
        }
    }

    /** Its arguments are too many for registers, so that frames overlap where a chunk ends. */
    static void wide(int depth, long a, long b, long c, long d, long e, long f, long g, long h) {
        if (depth % 16 == 1) {
            LockSupport.parkNanos(2_000_000);
        }
        narrow(depth - 1);
        Stage.sink += a + b + c + d + e + f + g + h;
    }

    static void narrow(int depth) {
        if (depth > 0) {
            wide(depth - 1, depth, 2, 3, 4, 5, 6, 7, 8);
        } else {
            work();
        }
    }

    static void request() {
        narrow(120);
    }

    public static void main(String[] args) {
        Litter.start(100);
        Stage.repeat(() -> {
            try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
                for (int i = 0; i < 8; i++) {
                    executor.execute(Resumed::request);
                }
            }
        }, () -> "chain=" + chain + "\ncollections=" + Litter.collections());
    }
}
