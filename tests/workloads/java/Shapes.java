package shop;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongUnaryOperator;

/** Runs for ever in the shape that its first argument names. */
public final class Shapes {
  private static volatile long sink = 1;
  private static volatile Object kept;

  private Shapes() {}

  static void spin(long turns) {
    long value = sink;
    for (long turn = 0; turn < turns; turn++) value = value * value + turn;
    sink = value;
  }

  /** It is called once, so only replacement on the stack can compile it. */
  static void endless() {
    for (long value = sink; ; value = value * value + 1) {
      if (value == 7) sink = value;
    }
  }

  static void descend(int depth) {
    if (depth == 1) spin(1_000_000);
    else descend(depth - 1);
  }

  static void lambda() {
    LongUnaryOperator work =
        turns -> {
          spin(turns);
          return turns;
        };
    work.applyAsLong(100_000);
  }

  static native void intoC();

  static void fromC() {
    spin(100_000);
  }

  interface Coin {
    long value();
  }

  /** Short calls through an interface, so most samples are in prologues, epilogues and stubs. */
  static void count(Coin[] coins, byte[] from, byte[] to) {
    long sum = 0;
    for (int turn = 0; turn < 3000; turn++) sum += coins[turn % coins.length].value();
    System.arraycopy(from, 0, to, 0, from.length);
    sink = sum;
  }

  static void litter() {
    List<long[]> list = new ArrayList<>();
    for (int turn = 0; turn < 100_000; turn++) list.add(new long[4]);
    kept = list;
    System.gc();
  }

  static void onVirtualThread() {
    while (true) {
      spin(1_000_000);
      Thread.yield();
    }
  }

  static void wantsMonitor(Object monitor) {
    synchronized (monitor) {
      sink++;
    }
  }

  static void wantsLock(ReentrantLock lock) {
    lock.lock();
  }

  static void wantsWork() {
    try {
      new LinkedBlockingQueue<>().take();
    } catch (InterruptedException interrupted) {
      sink++;
    }
  }

  static void blocked() throws InterruptedException {
    Object monitor = new Object();
    ReentrantLock lock = new ReentrantLock();
    lock.lock();
    synchronized (monitor) {
      Runnable[] waits = {() -> wantsMonitor(monitor), () -> wantsLock(lock), Shapes::wantsWork};
      for (Runnable wait : waits) {
        Thread thread = new Thread(wait);
        thread.start();
        while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(10);
      }
      Thread.sleep(100);
      System.out.println("ready");
      while (true) Thread.sleep(20);
    }
  }

  static void repeat(Runnable work) {
    long warm = System.nanoTime() + 300_000_000;
    while (System.nanoTime() < warm) work.run();
    System.out.println("ready");
    while (true) work.run();
  }

  public static void main(String[] args) throws Exception {
    switch (args[0]) {
      case "endless":
        System.out.println("ready");
        endless();
        break;
      case "deep":
        repeat(() -> descend(1000));
        break;
      case "lambda":
        repeat(Shapes::lambda);
        break;
      case "jni":
        System.load(args[1]);
        repeat(Shapes::intoC);
        break;
      case "stubs":
        Coin[] coins = {() -> 1, () -> 2, () -> 5, () -> sink};
        byte[] from = new byte[1 << 18];
        byte[] to = new byte[from.length];
        repeat(() -> count(coins, from, to));
        break;
      case "litter":
        repeat(Shapes::litter);
        break;
      case "virtual":
        Runnable work = Shapes::onVirtualThread;
        Object thread = Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
        Thread.sleep(300);
        System.out.println("ready");
        ((Thread) thread).join();
        break;
      default:
        blocked();
    }
  }
}
