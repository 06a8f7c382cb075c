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
        for (long end = Stage.after(1); Stage.before(end); ) {
            round();
        }
    }
}
