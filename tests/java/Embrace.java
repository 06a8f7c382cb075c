import java.util.concurrent.CountDownLatch;

/** Works until it is let on. Two of its threads then deadlock, while a third makes stacks that are seldom alike. */
public final class Embrace {
    static volatile boolean isSick;

    static void wander(int depth) {
        if (depth == 0) {
            Stage.burn(2_000);
        } else if (Math.random() < 0.5) {
            wander(depth - 1);
        } else {
            wander(depth - 1);
        }
    }

    static void healthy() {
        wander(60);
    }

    static void embrace(Object first, Object second, CountDownLatch both) {
        synchronized (first) {
            both.countDown();
            while (both.getCount() > 0) {
                Thread.yield();
            }
            synchronized (second) {
                Stage.burn(1);
            }
        }
    }

    public static void main(String[] args) {
        new Thread(() -> {
            while (!isSick) {
                healthy();
            }
            while (true) {
                wander(60);
            }
        }, "wanderer").start();
        Stage.pause("ready");
        isSick = true;
        Object left = new Object();
        Object right = new Object();
        CountDownLatch both = new CountDownLatch(2);
        new Thread(() -> embrace(left, right, both), "left").start();
        new Thread(() -> embrace(right, left, both), "right").start();
        Stage.pause("done");
        System.exit(0);
    }
}
