description: "MQAR at every load from 1 pair to max_pairs: how many pairs does a model hold?"
name: mqar_ladder
_target_: zoology_bench.tasks.MQARLadder
vocab_size: 256
max_pairs: 64
