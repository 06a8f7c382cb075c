import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps blocks of varied sizes at a steady pace, under ten times as much garbage, and never has old objects collected. Its first
 * argument says where. With "bounded" for its second, the oldest go once two fifths of the run are over. It prints the bytes that each
 * place keeps.
 */
public final class Keepers {
    static final int TURNS = 1000;
    static final int LATE_TURNS = 100;
    static final long TURN = 5_000_000;
    static final Keepers SERVICE = new Keepers();
    static final Queue<Block> DEQUE = new ArrayDeque<>();
    static final Queue<Block> LINKED = new LinkedList<>();
    static final Queue<Block> BLOCKING = new LinkedBlockingQueue<>();
    static final Queue<Block> UNCOUNTED = new ConcurrentLinkedQueue<>();
    static final ThreadLocal<List<Block>> OF_THREAD = ThreadLocal.withInitial(ArrayList::new);
    static volatile Object garbage;

    final Map<Integer, Block> recent = new LinkedHashMap<>();
    final Map<Integer, Block> concurrent = new ConcurrentHashMap<>();
    final Map<Integer, Block> sorted = new TreeMap<>();
    final byte[][] plain = new byte[40_000][];
    /** A tree of small arrays, none of which is sampled by itself. */
    final Block[][][] nested = new Block[40][32][32];
    /** Every block leads back to it, and must not count it. */
    final byte[] shared = new byte[300_000];

    static final class Block {
        final byte[] shared = SERVICE.shared;
        final byte[] data;

        Block(int size) {
            data = new byte[size];
        }
    }

    static int size(int number) {
        return 1000 + Math.floorMod(number * 0x9e3779b1 >>> 8, 2000);
    }

    static void keep(String place, int number, int most, List<Block> local) {
        Block block = new Block(size(number));
        Queue<Block> queue = null;
        Map<Integer, Block> map = null;
        switch (place) {
            case "DEQUE": queue = DEQUE; break;
            case "LINKED": queue = LINKED; break;
            case "BLOCKING": queue = BLOCKING; break;
            case "UNCOUNTED": queue = UNCOUNTED; break;
            case "recent": map = SERVICE.recent; break;
            case "concurrent": map = SERVICE.concurrent; break;
            case "sorted": map = SERVICE.sorted; break;
            case "plain": SERVICE.plain[number % most] = block.data; break;
            case "nested": SERVICE.nested[number % most / 1024][number % most / 32 % 32][number % most % 32] = block; break;
            default:
                List<Block> list = place.equals("local") ? local : OF_THREAD.get();
                if (number < most) {
                    list.add(block);
                } else {
                    list.set(number % most, block);
                }
        }
        if (queue != null && queue.add(block) && number >= most) {
            queue.remove();
        } else if (map != null) {
            map.put(number, block);
            map.remove(number - most);
        }
    }

    public static void main(String[] args) {
        String[] places = args[0].split(",");
        int each = 20 / places.length;
        int most = args[1].equals("bounded") ? each * TURNS * 2 / 5 : Integer.MAX_VALUE;
        List<Block> local = new ArrayList<>();
        Stage.pause("ready");
        long start = System.nanoTime();
        long kept = 0;
        for (int turn = 0; turn < TURNS + LATE_TURNS; turn++) {
            for (int number = turn * each; number < (turn + 1) * each; number++) {
                for (String place : places) {
                    keep(place, number, most, local);
                }
                kept += size(number) - (number >= most ? size(number - most) : 0);
            }
            for (int i = 0; i < 200; i++) {
                garbage = new byte[2000];
            }
            if (turn == TURNS - 1) {
                System.out.println("kept=" + kept);
                System.out.println("done");
            }
            LockSupport.parkNanos(start + (turn + 1) * TURN - System.nanoTime());
        }
        Stage.pause("ended");
    }
}
