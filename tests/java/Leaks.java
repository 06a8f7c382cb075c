import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;

/**
 * Works at a steady pace for a few seconds, and leaks in the way that its first argument names. With "tidy" for its second, it
 * frees the same again. It prints how many bytes it kept, and at which line it allocated them.
 */
public final class Leaks {
    static final int TURNS = 1000;
    /** It goes on while the recording is being ended, as a leak does. */
    static final int LATE_TURNS = 70;
    static final long TURN = 5_000_000;
    static final int BLOCK = 4080;
    static final ArrayDeque<Object> KEPT = new ArrayDeque<>();
    static volatile Object garbage;
    static long kept;
    static int line;

    static native void decode(int size, boolean frees);

    static native void churn(int size, int times);

    static native long allocated();

    /** Notes the caller's line. */
    static int here(int value) {
        if (line == 0) {
            line = new Throwable().getStackTrace()[1].getLineNumber();
        }
        return value;
    }

    /** The garbage has the class and the size of what is kept, and is made in the same method. */
    static void heap(int most) {
        for (int i = 0; i < 10; i++) {
            for (int j = 0; j < 100; j++) {
                garbage = new byte[BLOCK];
            }
            KEPT.add(new byte[here(BLOCK)]);
            if (KEPT.size() > most) {
                KEPT.remove();
            }
        }
        kept = KEPT.size() * (BLOCK + 16L);
    }

    static void deflater(int turn, boolean tidy) {
        Deflater closed = new Deflater();
        closed.end();
        if (turn % 3 == 0) {
            Deflater open = new Deflater(here(Deflater.BEST_SPEED));
            KEPT.add(open);
            if (tidy) {
                open.end();
            }
        }
    }

    static void jni(int churned, int times, boolean tidy) {
        for (int i = 0; i < 2; i++) {
            churn(churned, times);
            decode(here(10_000), tidy);
            kept += tidy ? 0 : 10_000;
        }
    }

    static void direct(boolean tidy) {
        KEPT.add(ByteBuffer.allocateDirect(here(30_000)));
        kept += 30_000;
        if (tidy) {
            KEPT.clear();
        }
        for (int j = 0; j < 100; j++) {
            garbage = new byte[BLOCK];
        }
    }

    public static void main(String[] args) {
        String way = args[0];
        boolean tidy = args[1].equals("tidy");
        System.load(System.getProperty("java.class.path") + "/libleaky.so");
        new Deflater().end();
        Stage.pause("ready");
        long before = allocated();
        long start = System.nanoTime();
        for (int turn = 0; turn < TURNS + LATE_TURNS; turn++) {
            switch (way) {
                case "heap":
                    heap(tidy ? 0 : Integer.MAX_VALUE);
                    break;
                case "cache":
                    heap(4 * TURNS);
                    break;
                case "deflater":
                    deflater(turn, tidy);
                    break;
                case "jni":
                    jni(100_000, 10, tidy);
                    break;
                case "flood":
                    jni(100, 5000, tidy);
                    break;
                default:
                    direct(tidy);
            }
            if (turn == TURNS - 60 && way.equals("heap")) {
                System.gc();
            }
            if (turn == TURNS - 1) {
                System.out.println("kept=" + (way.equals("deflater") ? Math.max(0, allocated() - before) : kept));
                System.out.println("line=" + line);
                System.out.println("done");
            }
            LockSupport.parkNanos(start + (turn + 1) * TURN - System.nanoTime());
        }
        Stage.pause("ended");
    }
}
