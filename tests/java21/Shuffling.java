import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/**
 * Virtual threads whose stacks keep changing, and carry a check of their own. Each goes down through `zero` and `one`,
 * as the eight bits of a random number say, over and over. It parks on the way, and at the end.
 *
 * <p>So in a true stack the method at any depth is the one eight above it, and each call's line fits its callee. Parts
 * of two stacks, put together, nearly always break that.
 */
public final class Shuffling {
    static final int DEPTH = 40;

    static void rest(int oneIn) {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        if (random.nextInt(oneIn) == 0) {
            LockSupport.parkNanos(random.nextInt(4_000_000));
        }
    }

    static void zero(int bits, int depth) {
        rest(depth == DEPTH ? 1 : 20);
        if (depth < DEPTH && (bits >> depth % 8 & 1) == 0) {
            zero(bits, depth + 1);
        } else if (depth < DEPTH) {
            one(bits, depth + 1);
        }
    }

    static void one(int bits, int depth) {
        rest(depth == DEPTH ? 1 : 20);
        if (depth < DEPTH && (bits >> depth % 8 & 1) == 0) {
            zero(bits, depth + 1);
        } else if (depth < DEPTH) {
            one(bits, depth + 1);
        }
    }

    /** Each thread is followed by a new one, so that threads come and go too. */
    static void live() {
        for (int i = 0; i < 20; i++) {
            zero(ThreadLocalRandom.current().nextInt(256), 0);
        }
        Thread.startVirtualThread(Shuffling::live);
    }

    public static void main(String[] args) {
        for (int i = 0; i < 60; i++) {
            Thread.startVirtualThread(Shuffling::live);
        }
        Litter.start(100);
        Stage.pause("ready");
        System.out.println("collections=" + Litter.collections());
    }
}
