/** A short run with one slow class initialiser inside another, both timed from within. */
public final class Hello {
    static final class Outer {
        static final long TOOK;

        static {
            long start = System.nanoTime();
            spin(20);
            Inner.touch();
            TOOK = System.nanoTime() - start;
        }
    }

    static final class Inner {
        static final long TOOK;

        static {
            long start = System.nanoTime();
            spin(250);
            TOOK = System.nanoTime() - start;
        }

        static void touch() {}
    }

    static long sink;

    static void spin(int millis) {
        for (long end = System.nanoTime() + millis * 1_000_000L; System.nanoTime() < end; ) {
            for (int i = 0; i < 1000; i++) {
                sink += sink * i + 1;
            }
        }
    }

    public static void main(String[] args) {
        long outer = Outer.TOOK;
        System.out.println("outer=" + outer);
        System.out.println("inner=" + Inner.TOOK);
        System.out.println("done");
    }
}
