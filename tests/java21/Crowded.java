import java.util.concurrent.atomic.LongAdder;

/** Ten virtual threads share one carrier, which each gives up after a little work. */
public final class Crowded {
    static final LongAdder TURNS = new LongAdder();

    static void takeTurns() {
        while (true) {
            Stage.burn(500_000);
            TURNS.increment();
            Thread.yield();
        }
    }

    public static void main(String[] args) {
        System.setProperty("jdk.virtualThreadScheduler.maxPoolSize", "1");
        for (int i = 0; i < 10; i++) {
            Thread.startVirtualThread(Crowded::takeTurns);
        }
        while (TURNS.sum() < 200) {
            Thread.onSpinWait();
        }
        Stage.pause("ready");
    }
}
