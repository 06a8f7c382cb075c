import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Initialises one new class after another, for a second and a half of CPU time. */
public final class Initialising {
    static final class Fresh {
        static final long MADE = System.nanoTime();
    }

    static final class Loader extends ClassLoader {
        Loader(byte[] bytes) {
            super(null);
            defineClass(null, bytes, 0, bytes.length);
        }
    }

    public static void main(String[] args) throws ClassNotFoundException, IOException, URISyntaxException {
        byte[] bytes = Files.readAllBytes(Paths.get(Initialising.class.getResource("Initialising$Fresh.class").toURI()));
        while (Stage.threadCpu() < 1_500_000_000L) {
            Class.forName("Initialising$Fresh", true, new Loader(bytes));
        }
    }
}
