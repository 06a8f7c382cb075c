import java.math.BigInteger;

/** Is slow to start: one class works as it is initialised, and another waits. */
public final class Boot {
    static final class Tables {
        static final BigInteger[] POWERS = new BigInteger[400];

        static {
            for (int i = 0; i < POWERS.length; i++) {
                POWERS[i] = BigInteger.valueOf(7).pow(100 * i);
            }
        }
    }

    static final class Config {
        static final String REGION = lookUp();

        static String lookUp() {
            try {
                Thread.sleep(800); // Stands for a call that times out.
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
            return "default";
        }
    }

    public static void main(String[] args) {
        System.out.println("Started in " + Config.REGION + ", with " + Tables.POWERS.length + " powers");
    }
}
