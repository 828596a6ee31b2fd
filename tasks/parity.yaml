description: "Is the number of ones odd? With more symbols, their sum modulo their number"
name: parity
_target_: zoology_bench.tasks.Parity
vocab_size: 3  # the symbols, and a marker
seq_len: 32
