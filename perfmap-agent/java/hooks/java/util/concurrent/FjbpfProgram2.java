package java.util.concurrent;

/**
 * What the program's own classes call. Every class loader finds a class in this package.
 *
 * <p>The agent fills these methods in while it is counting, and empties them afterwards. The JIT drops a call of
 * an empty method, so hooks that must stay in a class cost it nothing.
 */
public final class FjbpfProgram2 {
    private FjbpfProgram2() {}

    /** These two lead to FjbpfCalls2. */
    public static void called(int method) {}

    public static void ended(long began, int method) {}

    /** Reads the clock. */
    public static long began() {
        return 0;
    }

    /** These two lead to FjbpfExact2. */
    public static void computing(Object task) {}

    public static void computed() {}
}
