task: gpqa_diamond_cot_n_shot
dataset_path: Idavidrein/gpqa
dataset_name: gpqa_diamond
output_type: generate_until
test_split: train
process_docs: !function gpqa.shuffled_twice
doc_to_text: "{{Question}}\n\n{{options}}\n\nWork it out, and end with the letter of the right choice."
doc_to_target: letter
generation_kwargs: { until: ["</s>", "<|im_end|>"], do_sample: false }
filter_list:
  - name: extract_abcd
    filter: [{ function: regex, regex_pattern: '\b[A-Da-d]\b', group_select: -1 }, { function: take_first }]
metric_list:
  - { metric: exact_match, aggregation: mean, higher_is_better: true, ignore_case: true }
metadata: { version: 1 }
