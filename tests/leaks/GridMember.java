import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;

/**
 * For each listener that a client adds, the member stores an action that removes it should the
 * client disconnect. Removing the listener leaves the action behind, so a client that stays
 * connected fills the heap. The fix removes a listener by taking out its action and running it.
 * https://github.com/hazelcast/hazelcast/issues/5893
 */
public final class GridMember extends Service {
  static final class EventService {
    private final Map<String, Map<String, Consumer<String>>> topics = new ConcurrentHashMap<>();

    String register(String topic, Consumer<String> listener) {
      String id = newRegistrationId();
      topics.computeIfAbsent(topic, name -> new ConcurrentHashMap<>()).put(id, listener);
      return id;
    }

    void deregister(String topic, String id) {
      topics.get(topic).remove(id);
    }

    void publish(String topic, String event) {
      topics.getOrDefault(topic, Map.of()).values().forEach(listener -> listener.accept(event));
    }

    private static String newRegistrationId() {
      ThreadLocalRandom random = ThreadLocalRandom.current();
      return new UUID(random.nextLong(), random.nextLong()).toString();
    }
  }

  static final EventService EVENTS = new EventService();
  static final Map<String, String> ENTRIES = new ConcurrentHashMap<>();

  /** The member's side of one client's connection. */
  static final class Endpoint implements AutoCloseable {
    private final Map<String, Runnable> closeActions = new ConcurrentHashMap<>();

    String handle(byte[] frame) {
      String[] words = decode(frame);
      return switch (words[0]) {
        case "listen" -> addListener(words[1].intern());
        case "unlisten" -> removeListener(words[1], words[2]);
        case "put" -> put(words[1], words[2], words[3]);
        default -> throw new IllegalArgumentException(words[0]);
      };
    }

    private static String[] decode(byte[] frame) {
      return new String(frame, StandardCharsets.UTF_8).split(" ");
    }

    private String addListener(String map) {
      String id = EVENTS.register(map, this::push);
      addCloseAction(map, id);
      return id;
    }

    private void addCloseAction(String map, String id) {
      closeActions.put(id, () -> EVENTS.deregister(map, id));
    }

    private String removeListener(String map, String id) {
      if (sick) {
        EVENTS.deregister(map, id);
      } else {
        closeActions.remove(id).run();
      }
      return "ok";
    }

    private String put(String map, String key, String value) {
      ENTRIES.put(map + "/" + key, value);
      EVENTS.publish(map, key + "=" + value);
      return "ok";
    }

    private void push(String event) {
      sink = ("event " + event).getBytes(StandardCharsets.UTF_8).length;
    }

    @Override
    public void close() {
      closeActions.values().forEach(Runnable::run);
      closeActions.clear();
    }
  }

  static String send(Endpoint endpoint, String request) {
    return endpoint.handle(request.getBytes(StandardCharsets.UTF_8));
  }

  static void placeOrders(Endpoint endpoint, String map) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    for (int i = 0; i < 55; i++) {
      String id = send(endpoint, "listen " + map);
      send(endpoint, "put " + map + " order" + random.nextInt(200) + " " + random.nextInt(1000));
      send(endpoint, "unlisten " + map + " " + id);
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    for (int i = 1; i <= 2; i++) {
      Endpoint endpoint = new Endpoint();
      String map = "orders" + i;
      every(10, "client-" + i, () -> placeOrders(endpoint, map));
    }
    serve();
  }
}
