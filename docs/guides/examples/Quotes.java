import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

/** Serves requests on eight threads. A rate that is not in the cache is fetched with the cache's lock held. */
public final class Quotes {
    private final Map<Integer, Double> rates = new HashMap<>();

    static double fetch(int currency) throws InterruptedException {
        Thread.sleep(20); // Stands for a call to another service.
        return currency / 100.0;
    }

    synchronized double rate(int currency) throws InterruptedException {
        Double known = rates.remove(currency);
        double rate = known != null ? known : fetch(currency);
        if (Math.random() < 0.75) {
            rates.put(currency, rate);
        }
        return rate;
    }

    public static void main(String[] args) throws Exception {
        Quotes quotes = new Quotes();
        ExecutorService http = Executors.newFixedThreadPool(8);
        Semaphore clients = new Semaphore(24);
        for (int request = 0; ; request++) {
            int currency = request % 10;
            clients.acquire();
            http.submit(() -> {
                try {
                    return quotes.rate(currency);
                } finally {
                    clients.release();
                }
            });
        }
    }
}
