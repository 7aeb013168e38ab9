# frozen_string_literal: true

# Each line of input names a shape and some CPU seconds. The process takes the shape's name, runs it
# for that long, and prints the seconds that `shares` has spent in each of its three methods.
# With an argument it runs that many fixed rounds, 40 calls deep, and prints how long they took.

require 'json'
require 'zlib'

def cpu_seconds = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def work(turns)
  turns -= 1 until turns < 1
end

module Shop
  module Priced
    def price = work(100_000)
  end

  class Till
    include Priced
    @label = 'Impostor'
    define_method(:défini) { price }

    def self.open = new.tally

    def tally
      [1].each { [2].each { défini } }
    end

    def sixty(turns)
      turns -= 1 until turns < 1 # sixty
    end
  end

  def self.thirty(turns)
    turns -= 1 until turns < 1 # thirty
  end

  Late = Class.new do
    @label = 'Impostor'
    def call = Till.open
  end
end

def ten(turns)
  turns -= 1 until turns < 1 # ten
end

CLOCKS = [0.0, 0.0, 0.0] # rubocop:disable Style/MutableConstant

def shares
  tenth = rand(50_000..150_000)
  start = cpu_seconds
  Shop::Till.new.sixty(6 * tenth) # calls sixty
  first = cpu_seconds
  Shop.thirty(3 * tenth) # calls thirty
  second = cpu_seconds
  ten(tenth) # calls ten
  [first - start, second - first, cpu_seconds - second].each_with_index { |lap, at| CLOCKS[at] += lap }
end

def warm = work(100_000)

def names = Shop::Late.new.call

def descend(depth, turns) = depth == 1 ? work(turns) : descend(depth - 1, turns)

def deep = descend(1000, 1_000_000)

# The extension's C code calls a built-in method, which calls a block.
def callback
  sink = Object.new
  sink.define_singleton_method(:write, &->(_) { work(100_000) }.method(:call))
  Zlib::GzipWriter.new(sink).finish
end

NOISE = Random.bytes(100_000)
def extension = Zlib::Deflate.deflate(NOISE)

def in_thread = work(1_000_000)

def threads = Array.new(2) { Thread.new { in_thread } }.each(&:join)

def in_fiber
  loop { Fiber.yield(work(100_000)) }
end

FIBER = Fiber.new { in_fiber }
def fibers = FIBER.resume

def exceptions
  raise 'shut'
rescue RuntimeError
  work(200_000)
end

def even(holder, number) = holder.send("made_#{number}")
def odd(holder, number) = holder.send("made_#{number}")

def churn
  number = @made = (@made || 0) + 1
  holder = Class.new
  holder.class_eval("def made_#{number} = work(100_000)", "made/#{number}.rb") # rubocop:disable Style/EvalWithLocation
  number.even? ? even(holder.new, number) : odd(holder.new, number)
  GC.start(full_mark: false)
end

Object.define_method("a;b\e[31m<c>#{'long' * 1000}") { work(100_000) }
def hostile = send("a;b\e[31m<c>#{'long' * 1000}")

# Prints the lines of its own backtrace, outermost first, and waits on the last of them.
def confess
  $stdin.gets(puts(JSON.generate(caller_locations(0).reverse.map(&:lineno))) || "\n")
end

# Its call is far into its table of lines.
eval "def long_method\n#{"rand\n" * 400}confess\nrand\nend", nil, 'made/long.rb' # rubocop:disable Style/EvalWithLocation

def trace
  rand
  long_method
end

$stdout.sync = true
puts 'ready'
if ARGV[0]
  start = Time.now
  ARGV[0].to_i.times { descend(40, 100_000) }
  puts Time.now - start
  exit
end
while (line = $stdin.gets)
  shape, seconds = line.split
  File.write('/proc/self/comm', shape)
  CLOCKS.fill(0.0)
  stop = cpu_seconds + seconds.to_f
  __send__(shape) while cpu_seconds < stop # serves
  puts JSON.generate(CLOCKS)
end
