import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;

/**
 * Each short-lived model made over a long-lived graph registers a listener that forwards events to
 * the store. The graph never drops these listeners, and each holds its model. The fix registers
 * none and has the graph's event manager forward events itself.
 * https://github.com/vivo-project/VIVO/issues/3562
 */
public final class ScholarSearch extends Service {
  record Node(String value) {}

  interface ModelListener {
    void onEvent(Model model, String event);
  }

  record Subscription(Model model, ModelListener listener) {}

  static final class Store {
    static final int PEOPLE = 2000;
    static final List<String> PROPERTIES = List.of("name", "title", "department", "topic");
    private final Map<String, Node> facts = new HashMap<>();
    private final LongAdder events = new LongAdder();

    Store() {
      for (int person = 0; person < PEOPLE; person++) {
        for (String property : PROPERTIES) {
          facts.put("person/" + person + "#" + property,
              new Node("Recorded " + property + " of Scholar " + person));
        }
      }
    }

    Node find(String subject, String property) {
      return facts.get(subject + "#" + property);
    }

    void publish(String event) {
      events.increment();
    }
  }

  static final class EventManager {
    private final List<Subscription> subscriptions = new ArrayList<>();
    private final Store store;

    EventManager(Store store) {
      this.store = store;
    }

    synchronized void register(Model model, ModelListener listener) {
      subscriptions.add(new Subscription(model, listener));
    }

    synchronized void announce(String event) {
      if (!sick) {
        store.publish(event);
      }
      for (Subscription subscription : subscriptions) {
        subscription.listener().onEvent(subscription.model(), event);
      }
    }
  }

  static final class Graph {
    final Store store = new Store();
    final EventManager events = new EventManager(store);

    Model createModel() {
      Model model = new Model(this);
      if (sick) {
        events.register(model, (source, event) -> store.publish(event));
      }
      return model;
    }
  }

  static final class Model {
    private final Graph graph;
    private final Node[] recent;

    Model(Graph graph) {
      this.graph = graph;
      this.recent = new Node[256];
    }

    Node get(String subject, String property) {
      Node node = graph.store.find(subject, property);
      recent[node.hashCode() & (recent.length - 1)] = node;
      return node;
    }
  }

  static Map<String, Integer> buildDocument(Graph graph, String subject) {
    Model model = graph.createModel();
    Map<String, Integer> terms = new HashMap<>();
    for (String property : Store.PROPERTIES) {
      countTerms(model.get(subject, property).value(), terms);
    }
    return terms;
  }

  static void countTerms(String text, Map<String, Integer> terms) {
    for (String term : text.toLowerCase(Locale.ROOT).split(" ")) {
      terms.merge(term, 1, Integer::sum);
    }
  }

  static void indexBatch(Graph graph) {
    for (int i = 0; i < 16; i++) {
      int person = ThreadLocalRandom.current().nextInt(Store.PEOPLE);
      sink = buildDocument(graph, "person/" + person).toString().length();
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Graph graph = new Graph();
    for (int i = 1; i <= 2; i++) {
      every(20, "indexer-" + i, () -> indexBatch(graph));
    }
    every(5000, "editor", () -> graph.events.announce("edit finished"));
    serve();
  }
}
