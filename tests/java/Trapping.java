/** With -XX:-OmitStackTraceInFastThrow, each exception here makes the JVM turn a compiled frame into interpreted ones. */
public final class Trapping {
    private static final int[] SOME = new int[1];

    static int inner(int[] array) {
        return array.length;
    }

    static int outer(int[] array) {
        try {
            return inner(array);
        } catch (NullPointerException expected) {
            return 0;
        }
    }

    static void round() {
        for (int i = 0; i < 4096; i++) {
            Stage.sink += outer(i % 8 == 0 ? null : SOME);
        }
    }

    public static void main(String[] args) {
        // By its own CPU time, so that a busy machine gives as many samples.
        for (long end = Stage.threadCpu() + 1_000_000_000; Stage.threadCpu() < end; ) {
            round();
        }
    }
}
