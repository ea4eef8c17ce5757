task: gsm8k
dataset_path: openai/gsm8k
dataset_name: main
output_type: generate_until
fewshot_split: train
test_split: test
num_fewshot: 5
doc_to_text: "Question: {{question}}\nWork it out, and make your last line `#### <number>`.\nAnswer:"
doc_to_target: "{{answer}}"
generation_kwargs: { until: ["</s>", "<|im_end|>"], do_sample: false }
filter_list:
  - name: strict-match
    filter: [{ function: regex, regex_pattern: '#### \$?(-?\d[\d,]*(?:\.\d+)?)', group_select: -1 }, { function: take_first }]
  - name: flexible-extract
    filter: [{ function: regex, regex_pattern: '-?\$?\d[\d,]*(?:\.\d+)?', group_select: -1 }, { function: take_first }]
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
    regexes_to_ignore: ['(?s).*#### ', '[,$]', '\.$']
metadata: { version: 1 }
