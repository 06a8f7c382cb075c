import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.zip.Deflater;
import java.util.zip.DeflaterOutputStream;

/** Serves 200 requests a second. It forgets no session, and now and then starts a deflater that it never ends. */
public final class Sessions {
    private final Map<Integer, byte[]> carts = new HashMap<>();
    private final Map<Integer, Deflater> deflaters = new HashMap<>();
    static volatile Object page;

    void logIn(int session) {
        carts.put(session, new byte[12_000]);
    }

    void render() {
        for (int part = 0; part < 100; part++) {
            page = new byte[4000];
        }
    }

    void download(int session) throws IOException {
        Deflater deflater = new Deflater();
        deflaters.put(session, deflater);
        try (DeflaterOutputStream out = new DeflaterOutputStream(new ByteArrayOutputStream(), deflater)) {
            out.write(carts.get(session));
        }
    }

    public static void main(String[] args) throws Exception {
        Sessions shop = new Sessions();
        for (int session = 0; ; session++) {
            shop.logIn(session);
            shop.render();
            if (session % 4 == 0) {
                shop.download(session);
            }
            Thread.sleep(5);
        }
    }
}
