import java.lang.reflect.Method;
import java.util.Random;

/**
 * Goes down and up one long chain of calls, whose links are of five kinds in no regular order.
 *
 * <p>It prints the chain as the JVM itself sees it. The arguments are the depth, and the JNI library.
 */
public final class Chain {
    private static final int WARM_ROUNDS = 2000;
    private static int[] kinds;
    private static Method reflected;
    private static StackTraceElement[] trace;
    private static int rounds;

    static native long viaJni(int depth);

    static long next(int depth) throws Exception {
        if (depth == kinds.length) {
            return bottom();
        }
        switch (kinds[depth]) {
            case 0:
                return interpreted(depth + 1) + 1;
            case 1:
                return compiled(depth + 1, 1, 2, 3, 4, 5, 6, 7) + 2;
            case 2:
                return inlined(depth + 1) + 3;
            case 3:
                return (Long) reflected.invoke(null, depth + 1) + 4;
            default:
                return viaJni(depth + 1) + 5;
        }
    }

    static long interpreted(int depth) throws Exception {
        return next(depth) + 1;
    }

    /** Some of its arguments go on the stack, which the adapters then have to move. */
    static long compiled(int depth, long a, long b, long c, long d, long e, long f, long g) throws Exception {
        return next(depth) + a + g;
    }

    static long inlined(int depth) throws Exception {
        return next(depth) + 1;
    }

    static long reflective(int depth) throws Exception {
        return next(depth) + 1;
    }

    static long bottom() {
        if (++rounds == WARM_ROUNDS) {
            trace = new Throwable().getStackTrace();
        }
        Stage.burn(20_000);
        return 0;
    }

    static void descend() {
        try {
            Stage.sink = next(0);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    static void forever() {
        while (true) {
            descend();
            if (rounds == WARM_ROUNDS) {
                StringBuilder chain = new StringBuilder("chain=");
                for (int i = trace.length - 1; i >= 0; i--) {
                    chain.append(trace[i].getClassName() + "." + trace[i].getMethodName());
                    // With hidden frames shown, a method that has no lines is given one above a million.
                    int line = trace[i].getLineNumber();
                    chain.append(line > 0 && line < 1_000_000 ? ":" + line + ";" : ";");
                }
                System.out.println(chain + "\nready");
            }
        }
    }

    public static void main(String[] args) throws Exception {
        // JNI frames are large, so a very deep chain has only the Java kinds.
        int depth = Integer.parseInt(args[0]);
        kinds = new Random(7).ints(depth, 0, depth > 1000 ? 3 : 5).toArray();
        reflected = Chain.class.getDeclaredMethod("reflective", int.class);
        System.load(args[1]);
        new Thread(null, Chain::forever, "chain", 64 << 20).start();
        while (System.in.read() >= 0) {
            Stage.sink++;
        }
        System.exit(0);
    }
}
