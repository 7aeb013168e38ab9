package shop;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/**
 * Spends 60%, 30% and 10% of its time in three methods. For each line of input it prints their CPU
 * seconds since the last. With an argument it runs that many rounds, and prints how long they took.
 */
public final class Shares {
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  private static final double[] CLOCKS = new double[3];
  private static long lapStart;
  private static long dice = 1;
  private static volatile long sink = 1;

  private Shares() {}

  static final class Till {
    static long sixty(long value, long tenth) {
      for (long turn = 0; turn < 6 * tenth; turn++) value = value * value + turn; // sixty
      return value;
    }
  }

  static long thirty(long value, long tenth) {
    for (long turn = 0; turn < 3 * tenth; turn++) value = value * value + turn; // thirty
    return value;
  }

  static long ten(long value, long tenth) {
    for (long turn = 0; turn < tenth; turn++) value = value * value + turn; // ten
    return value;
  }

  static void lap(int clock) {
    long now = THREADS.getCurrentThreadCpuTime();
    CLOCKS[clock] += (now - lapStart) / 1e9;
    lapStart = now;
  }

  static void round(long tenth) {
    sink = Till.sixty(sink, tenth); // calls sixty
    lap(0);
    sink = thirty(sink, tenth);
    lap(1);
    sink = ten(sink, tenth);
    lap(2);
  }

  /** Their lengths vary, since rounds of one length can fall in step with the ticks. */
  static void rounds(long count, long tenth) {
    for (long done = 0; done < count; done++) {
      dice = dice * 75 % 65_537;
      round(tenth / 2 + tenth * dice / 65_537);
    }
  }

  public static void main(String[] args) throws IOException {
    // Only many short calls get a method compiled with its callees inside it.
    long warm = System.nanoTime() + 700_000_000;
    while (System.nanoTime() < warm) rounds(10, 20);
    rounds(20, 100_000);
    System.out.println("ready");
    if (args.length > 0) {
      dice = 1;
      long start = System.nanoTime();
      rounds(Long.parseLong(args[0]), 100_000);
      System.out.println((System.nanoTime() - start) / 1e9);
      return;
    }
    while (true) {
      rounds(5, 100_000);
      if (System.in.available() > 0 && System.in.read() >= 0) {
        System.out.println(java.util.Arrays.toString(CLOCKS));
        java.util.Arrays.fill(CLOCKS, 0);
      }
    }
  }
}
