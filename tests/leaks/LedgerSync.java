import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/**
 * An accounting client builds an XML binding context for every request and every response. Each
 * context generates accessor classes in the application's class loader, which never unloads them,
 * so Metaspace grows. The fix keeps one context in a static field.
 * https://github.com/XeroAPI/Xero-Java/issues/77
 */
public final class LedgerSync extends Service {
  static final class Invoice {
    String number;
    String contact;
    String issued;
    String due;
    String currency;
    String net;
    String tax;
    String total;
    String reference;
    String status;
  }

  interface Accessor {
    String get(Invoice invoice);

    void set(Invoice invoice, String value);
  }

  /** Copied for each field, with the class name and the field name changed. */
  static final class Template implements Accessor {
    @Override
    public String get(Invoice invoice) {
      return invoice.number;
    }

    @Override
    public void set(Invoice invoice, String value) {
      invoice.number = value;
    }
  }

  static final class AccessorFactory {
    private static final AtomicLong SERIAL = new AtomicLong();
    private static final String NAME = Template.class.getName();
    private static final String TEMPLATE = readTemplate();

    static Accessor generate(String field) {
      byte[] code = tailor(NAME + "_" + field + SERIAL.incrementAndGet(), field);
      try {
        Class<?> type = MethodHandles.lookup().defineClass(code);
        return (Accessor) type.getDeclaredConstructor().newInstance();
      } catch (ReflectiveOperationException e) {
        throw new IllegalStateException(e);
      }
    }

    private static byte[] tailor(String name, String field) {
      return TEMPLATE.replace(constant(NAME), constant(name))
          .replace(constant("number"), constant(field))
          .getBytes(StandardCharsets.ISO_8859_1);
    }

    /** The constant pool entry for a short ASCII text, one character to a byte. */
    private static String constant(String text) {
      return "\1\0" + (char) text.length() + text;
    }

    private static String readTemplate() {
      try (InputStream in = Template.class.getResourceAsStream(NAME + ".class")) {
        return new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
      } catch (IOException e) {
        throw new IllegalStateException(e);
      }
    }
  }

  static final class BindingContext {
    private final Map<String, Accessor> accessors = new LinkedHashMap<>();

    BindingContext() {
      for (Field field : Invoice.class.getDeclaredFields()) {
        accessors.put(field.getName(), AccessorFactory.generate(field.getName()));
      }
    }

    String marshal(Invoice invoice) {
      StringBuilder xml = new StringBuilder("<invoice>");
      accessors.forEach((name, accessor) ->
          xml.append("<" + name + ">" + accessor.get(invoice) + "</" + name + ">"));
      return xml.append("</invoice>").toString();
    }

    Invoice unmarshal(String xml) {
      Invoice invoice = new Invoice();
      accessors.forEach((name, accessor) -> {
        int from = xml.indexOf("<" + name + ">") + name.length() + 2;
        accessor.set(invoice, xml.substring(from, xml.indexOf('<', from)));
      });
      return invoice;
    }
  }

  static final class Client {
    private static final BindingContext SHARED = sick ? null : new BindingContext();

    private static BindingContext context() {
      return sick ? new BindingContext() : SHARED;
    }

    Invoice submit(Invoice draft) {
      String response = post(context().marshal(draft));
      return context().unmarshal(response);
    }

    /** A stand-in for the accounting service. */
    private static String post(String request) {
      return request.replace("DRAFT", "APPROVED");
    }
  }

  static Invoice draftInvoice() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    int net = random.nextInt(1000, 500_000);
    Invoice invoice = new Invoice();
    invoice.number = "INV-" + random.nextInt(1_000_000);
    invoice.contact = "Customer " + random.nextInt(800);
    invoice.issued = "2024-03-" + random.nextInt(10, 29);
    invoice.due = "2024-04-" + random.nextInt(10, 29);
    invoice.currency = "EUR";
    invoice.net = Integer.toString(net);
    invoice.tax = Integer.toString(net / 5);
    invoice.total = Integer.toString(net + net / 5);
    invoice.reference = Long.toHexString(random.nextLong());
    invoice.status = "DRAFT";
    return invoice;
  }

  static void syncOne(Client client) {
    Invoice draft = draftInvoice();
    Invoice saved = client.submit(draft);
    if (!saved.status.equals("APPROVED") || !saved.total.equals(draft.total)) {
      throw new IllegalStateException("refused: " + draft.number);
    }
    sink = Long.parseLong(saved.total);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Client client = new Client();
    for (int i = 1; i <= 2; i++) {
      every(40, "sync-" + i, () -> syncOne(client));
    }
    serve();
  }
}
