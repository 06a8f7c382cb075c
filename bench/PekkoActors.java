import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import org.apache.pekko.actor.AbstractActor;
import org.apache.pekko.actor.ActorRef;
import org.apache.pekko.actor.ActorSystem;
import org.apache.pekko.actor.Props;

/** Pipelines of two kinds of Pekko actor, of which the second does four times the work of the first. */
public final class PekkoActors implements Callable<Long> {
    private static final int MESSAGES = 2_000;
    private final ActorRef[] parsers = new ActorRef[8];

    static final class Parser extends AbstractActor {
        final ActorRef next;

        Parser(ActorRef next) {
            this.next = next;
        }

        void parse(CountDownLatch done) {
            Programs.work(2 * Programs.MICRO);
            next.tell(done, getSelf());
        }

        @Override
        public Receive createReceive() {
            return receiveBuilder().match(CountDownLatch.class, this::parse).build();
        }
    }

    static final class Scorer extends AbstractActor {
        void score(CountDownLatch done) {
            Programs.work(8 * Programs.MICRO);
            done.countDown();
        }

        @Override
        public Receive createReceive() {
            return receiveBuilder().match(CountDownLatch.class, this::score).build();
        }
    }

    public PekkoActors() {
        ActorSystem system = ActorSystem.create("bench");
        for (int i = 0; i < parsers.length; i++) {
            ActorRef scorer = system.actorOf(Props.create(Scorer.class, Scorer::new));
            parsers[i] = system.actorOf(Props.create(Parser.class, () -> new Parser(scorer)));
        }
    }

    @Override
    public Long call() throws InterruptedException {
        CountDownLatch done = new CountDownLatch(MESSAGES);
        for (int i = 0; i < MESSAGES; i++) {
            parsers[i % parsers.length].tell(done, ActorRef.noSender());
        }
        done.await();
        return 2L * MESSAGES;
    }
}
