/* The subcommands. Each takes its own name as the first word, and returns the exit status. */
#pragma once

int run_main(int count, char **words);
int top_main(int count, char **words);
int metrics_main(int count, char **words);
int sleep_main(int count, char **words);
int wake_main(int count, char **words);
int info_main(int count, char **words);
int compare_main(int count, char **words);
int check_main(int count, char **words);
int replay_main(int count, char **words);
int report_main(int count, char **words);
int diff_main(int count, char **words);
int pytest_sites_main(int count, char **words);
