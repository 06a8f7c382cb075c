import java.util.concurrent.Semaphore;

/** Fetches pages on 10,000 virtual threads, through a hundred connections. It needs JDK 21. */
public final class Crawler {
    private static final Semaphore CONNECTIONS = new Semaphore(100, true);

    static void download() throws InterruptedException {
        Thread.sleep(100); // Stands for the network.
    }

    static void crawl() {
        try {
            while (true) {
                CONNECTIONS.acquire();
                download();
                CONNECTIONS.release();
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 10_000; i++) {
            Thread.startVirtualThread(Crawler::crawl);
        }
        Thread.currentThread().join();
    }
}
