"""The numbers that steer a fit, each with its reason. Costs are in `Tensor.cost`'s units."""

# The sample on which all choices are made.
SAMPLE_CELLS = 2**21  # Its values then take 16 MB.
SAMPLE_ROWS = 5_000, 65_536  # More rows rarely change a choice.
START_ROWS, START_ROWS_PER_STATE = 2**14, 128  # A given rank needs only a start from the sample.

# Validation.
LEAST_VALIDATED = 16  # Fewer observations can tell no two models apart.
HELD_OUT_SHARES = 1 / 5, 1 / 8  # Of a small sample, and of one past SMALL_SAMPLE, for each fold.
SMALL_SAMPLE = 1000
HELD_OUT_ROWS = 1100, 5000  # Further folds make up the least; past the most, nothing is gained.
MAX_FOLDS = 4  # Each fold is one more fit of every candidate.
STACKING_STEPS = 30  # Stopping EM early keeps a candidate from taking all the weight by chance.

# The acceptance rule: a change must gain this much held-out log-likelihood.
STANDARD_ERRORS = 0.5  # Low, since a wrong acceptance costs time but hardly any accuracy.
LEAST_NATS = 1.5  # The marginals have seen the held-out rows, which lends richer models this much.
LEAST_GAIN = 5e-4  # Nats a row that are not worth a larger model.
STEPS_FROM_CP = 3  # Leaving plain CP counts as this many changes: it picks the best of many.
STEPS_OF_A_FEATURE = 0.4  # One feature's width is only proposed: all of them are judged together.

# The M-step. `Smoothing` multiplies the width and the priors.
RULE_OF_THUMB = 1.4  # A kernel's deviation is this times a state's, over count ** (1 / 5).
COUPLED_WIDTH = 2.5  # A copula needs smooth scores, and moment matching undoes the bias.
SMOOTHED_PRIOR, LABEL_PRIOR = 0.05, 0.5  # Pseudo-rows from the marginal. Labels have no neighbours.
LABEL_DISCOUNT = 0.5  # A state that has seen many labels once will see more.
CORE_PRIOR = 0.3  # Pseudo-rows that keep every state and transition possible.
SCALE_PRIOR = 8.0  # Pseudo-rows that keep moment matching from collapsing onto a few rows.
CORRELATION_PRIOR = 1.0  # Pseudo-rows from the pooled correlations, for each coupled feature.
LEAST_VARIANCE = 1e-5  # Of a score given the others: float32 resolves no less.
ROUNDING_VARIANCE = 0.4  # In squared steps. The midpoint rule then sums rounded values to 1.

# Which features a copula takes.
COUPLED_STEP = 0.5  # At a larger squared step in scores, the rounding variance leaves little.
ROWS_PER_COUPLED, MAX_COUPLED = 3, 128  # Correlations need rows, and cost the features squared.

# EM.
UPDATES = 8  # After each split. Twice as many gain about 0.05 nats.
MERGE_EFFORT = 0.4  # A merge disturbs a fit less than a split does.
PASSING_EFFORT = 0.4  # For a rank that is only on the way to another.
LEAST_BATCH = 2000  # Smaller batches give noisy histograms.
UPDATE_COST = 120  # A batch's cost for each float in the leaves, at which updates take a fifth.
ROWS_PER_STATE = 250  # Enough to tell kinds of structure apart in a race.
COUPLED_BATCHES = 8  # The last passes take this many batches at once where a copula is fitted.
NOISE_TOLERANCE = 500  # tol's multiple for each state a row, since further passes fit noise.
PASS_COST = 2e10  # About half a second. A pass of several times this must gain as many tol.
WORK_FOR_THREADS = 4e6  # Threads that run smaller tasks only queue for the GIL.

# Tuning the smoothing.
WIDTH_STEP, PRIOR_STEP, FEATURE_STEP = 1.25, 2.5, 1.5  # The least that held-out rows can tell.
TUNING_STEPS = 4  # At each rank; the next one carries on from there.
LEAST_PRIOR = 0.01  # Some must remain, for rows unlike any seen.
BY_FEATURE_RANK = 16  # Below it, features gain too little from widths of their own.

# tensorly's start.
START_CELLS, START_ITERATIONS = 2**12, 40  # It then takes a few milliseconds.

# Automatic ranks of one kind.
FEW_STATES = 32  # Up to here a rank may be the true one, and local optima matter.
MEMBERS_OF_FEW, MEMBERS_OF_MANY, MEMBERS_OF_TREES = 2, 8, 4  # Small fits all end up alike.
LEAST_AVERAGING_GAIN = 0.003  # Nats a row that are not worth further members.
BUDGET_RANK = 512  # From here on, all members together fill the budget whatever their rank.
AUTO_CELLS, AUTO_COMPONENTS = 2**23, 4096  # That budget: 32 MB of leaves, and a few µs a row.
ROWS_PER_COMPONENT = 4  # With fewer, a component is a copy of its rows.
AUTO_CORE_CELLS = 2**12  # Of a Tucker core.
AUTO_TREE_RANK, AUTO_TREE_CELLS = 64, 2**17  # Transitions cost the rank squared.
MANY_ROWS, FEW_FEATURES, HIDDEN_RANK = 50_000, 4, 8  # These resolve more than held-out rows see.
ENLARGING_ROWS = 4  # This multiple of the sample's rows supports twice its rank.

# decomposition="auto".
COST_PER_FEATURE = 24_000  # The budget for scoring a row: about 0.7 µs of one core.
BUDGETED_FEATURES = 10, 32  # Narrow tables get the budget of the least, and wide ones of the most.
BUDGET_PRICE = 0.08  # Nats a row that the whole budget must buy.
MEMBER_SHARE = 0.4  # Of the budget, so that there is room for an average.
BLOCK_SHARES = 1 / 5, 1 / 3, 2 / 3  # Blocks for each feature, in the kinds between CP and a tree.
INFORMATION_NOISE = 0.2  # Enough to swap links of nearly equal strength.
ROWS_FOR_TREES = 64  # Fewer cannot rank the pairs of features.
RACE_RANK = 16  # Up to here, a kind's gains say little of those to come.
GAIN_DECAY = 0.9  # The slowest that gains were seen to fade from one doubling to the next.
LEAST_BLOCK_GAIN = 0.25  # A block doubles again if it gained this share of the best one's gain.
BLOCK_GAIN_ROWS, MAX_BLOCK_GROUPS = 1000, 16  # Measuring those gains then costs about one pass.
RACE_BUDGETS = 4  # The race ends once its candidates cost this many budgets.
BAGGING_BUDGETS = 1.3  # Bagging overshoots, since some members will be dropped.
MAX_MEMBERS = 16  # More gain under 0.01 nats.
LEAST_MERIT = 0.2  # A candidate's share of the weight over its share of the budget, to be kept.

# Rare labels, whose rows are too few for validation to see.
RARE_ROWS = 3, 40
RARE_SURPRISE = 4.0  # Nats past the multiple-testing bar: one false state in some 50 fits.
MAX_RARE_STATES = 16  # Each widens every member.
RARE_PRIOR = 0.2  # Along a tree, each link's prior takes its share of so few rows.

# Shears.
MAX_SHEAR_FEATURES = 362  # Past this, even a linear fit has too many terms.
LEAST_RESIDUAL = 1e-4  # In warped deviations. It gives an exact function a width.
LEAST_SHEAR_GAIN = 1.0  # Nats. A copula comes within this of a polynomial by itself.

# Streams.
REFIT_GROWTH = 1.1  # All refits of a window then cost about eleven of its last.
NEGLIGIBLE_COUNT = 1e-4  # Rows. Smaller counts are not kept between batches.
MISFIT_LEVEL, MISFIT_ALLOWANCE = 0.01, 0.08  # A sound model gives at most this share below that.
MISFIT_ALARM = 10  # Rows beyond the allowance, which chance all but never gives.
