import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Answers 200 queries a second. One in a hundred finds its token expired, and waits for a new one. */
public final class Search {
    static final class Api {
        static volatile double best;

        static void renewToken() throws InterruptedException {
            Thread.sleep(150); // Stands for a call to another service.
        }

        static void rank(int query) {
            for (int document = 0; document < 20_000; document++) {
                best = Math.max(best, Math.sin(query * document));
            }
        }

        static int handle(int query) throws InterruptedException {
            if (query % 100 == 99) {
                renewToken();
            }
            rank(query);
            return query;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        ExecutorService http = Executors.newFixedThreadPool(4);
        for (int next = 0; ; next++) {
            int query = next;
            http.submit(() -> Api.handle(query));
            Thread.sleep(5);
        }
    }
}
