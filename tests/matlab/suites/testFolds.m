function tests = testFolds()
    % TESTFOLDS Combining trees, and the options of folds: weights, wider types, NaN and tiles.

    tests = localfunctions;
end

function randomTreesCombineAsTheirLeavesDo()
    rand('twister', 16); %#ok<RAND>
    weighted = @(A) 3 * A{1} + 0.5 * A{2} + 2 * A{3};
    classes = {'double', 'single'};
    wide = @(A) cellfun(@(B) cast(B, classes{1 + isa(B, 'single')}), A, 'UniformOutput', false);
    cases = {@(keys) gpuferry.sum(keys), @(A) A{1} + A{2} + A{3}
             @(keys) gpuferry.reduce(@max, keys), @(A) max(max(A{1}, A{2}), A{3})
             @(keys) gpuferry.cat(4, keys), @(A) cat(4, A{:})
             @(keys) gpuferry.reduce('mean', keys, 'Weights', [3 0.5 2]), ...
             @(A) cast(weighted(wide(A)) / 5.5, class(A{1}))};
    for route = [placings(), {{'Route', 'host'}}]
        for each = repmat(cases', 1, 2)
            [trees, folded] = randomTrees(3, each{2}, 2);
            keys = cellfun(@(tree) gpuferry.exportArray({tree}, route{1}{:}), trees, ...
                           'UniformOutput', false);
            expectTree(each{1}(keys), {folded});
            gpuferry.release(keys);
        end
    end
    for k = 1:6
        [trees, folded] = randomTrees(3, cases{2, 2}, 2);
        total = gpuferry.newTotal('max');
        cellfun(@(tree) gpuferry.accumulate(total, {tree}), trees);
        expectTree(gpuferry.collect(total, 3, 'Release', true), {folded});
    end
end

function eachBranchHasItsOwnOperation()
    result = @(a, b, c) struct('grad', {{place([a b]), a}}, 'runs', struct('low', {b, c}), ...
                               'unit', 'm');
    trees = {result(1, 2, 3), orderfields(result(10, 1, 5))};
    expected = result(11, 3, 3);
    expected.runs(1).low = 1;
    keys = exportTrees(trees{:});
    for operations = {struct('grad', 'sum', 'runs', 'min'), ...
                      struct('runs', struct('low', @min), 'grad', {{@plus, string('SUM')}}), ...
                      containers.Map({'grad', 'runs'}, {@plus, 'min'})}
        expectTree(gpuferry.reduce(operations{1}, keys), expected);
        total = gpuferry.newTotal(operations{1});
        cellfun(@(tree) gpuferry.accumulate(total, tree), trees);
        expectTree(orderfields(gpuferry.collect(total, 2, 'Release', true)), expected);
    end

    refuse = @(status, cause, varargin) ...
        expectError(status, cause, @() gpuferry.reduce(struct(varargin{:}), keys, 'Release', true));
    refuse('invalidArgument', 'at .runs{1}.low: no operation', 'grad', 'sum');
    refuse('invalidArgument', 'at .runs: the operation must be', 'grad', 'sum', 'runs', @median);
    refuse('invalidArgument', 'at .grad: the operation must be text', 'grad', 1);
    refuse('mismatch', 'no .grads', 'grads', 'sum', 'runs', 'min');
    assert(gpuferry.clear == 2);
end

function aMismatchNamesThePathAsMatlabWritesIt()
    tree = @(w) struct('layers', {{1, 2, 3, w}});
    first = gpuferry.exportArray(tree(containers.Map({'it''s "[0]"', 'name'}, {[1 2], 'a'})));
    for each = {[1 2 3], 'a', 'at .layers{4}(''it''''s "[0]"''): key 2 of 2'
                [1 2], '[0]', 'is "[0]", but'}'
        second = gpuferry.exportArray(tree(containers.Map({'it''s "[0]"', 'name'}, each(1:2))));
        expectError('mismatch', each{3}, @() gpuferry.sum({first, second}, 'Release', true));
    end
    assert(gpuferry.clear == 3);
end

function aMapWhoseValuesChangeStillHoldsThem()
    keys = exportTrees(containers.Map({'a'}, true), containers.Map({'a'}, true));
    anything = @(value) containers.Map({'a'}, {value}, 'UniformValues', false);
    expectTree(gpuferry.sum(keys), anything(2));
    expectTree(gpuferry.cat(2, keys, 'Release', true), anything([true true]));
end

function weightsAreTakenAsPeopleHaveThem()
    keys = exportAll({[4 8], [8 0]});
    for weights = {[3 1], [3; 1], int8([3 1]), place(single([3 1])), {3, place(1)}, sparse([3 1])}
        expectArray(gpuferry.reduce('mean', keys, 'Weights', weights{1}), [5 6]);
    end
    expectArray(gpuferry.sum(keys, 'Weights', [false true]), [8 0]);
    for bad = {[1 2 3], '3 weights'; [1 -1], 'weight 2 of 2'; [1 NaN], 'finite'; [], 'empty'
               {1, []}, 'empty'; '12', 'char'; [1 1i], 'complex'}'
        expectError('invalidArgument', bad{2}, ...
                    @() gpuferry.sum(keys, 'Weights', bad{1}, 'Release', true));
    end
    expectError('invalidArgument', 'sum or a mean', ...
                @() gpuferry.reduce('max', keys, 'Weights', [1 1]));
    assert(gpuferry.clear == 2);
end

function weightsAndPlacesCanComeFromSpmd()
    [weights, places] = deal(compositeOf({3, place(1)}), compositeOf({[1 1], [1; 2]}));
    keys = compositeOf(exportAll({[4 8], [8 2]}));
    expectArray(gpuferry.sum(keys, 'Weights', weights, 'At', places, 'Release', true), [12 32 2]);
end

function aTotalTakesAWeightForEachAdditionAndAWiderType()
    total = gpuferry.newTotal('mean', 'Type', 'double');
    gpuferry.accumulate(total, struct('n', place(int8([100 1]))), 'Weight', place(3));
    gpuferry.accumulate(total, struct('n', place(int8([120 2]))));
    for bad = {[1 2], -1, 'a', []}
        expectError('invalidArgument', 'eight', ...
                    @() gpuferry.accumulate(total, struct('n', int8([0 0])), 'Weight', bad{1}));
    end
    expectTree(gpuferry.collect(total, 2, 'Release', true), struct('n', place([105 1.25])));
end

function aWiderTypeDoesNotSaturate()
    keys = exportAll({uint8([200 1]), uint8([100 2])});
    expectArray(gpuferry.sum(keys), uint8([255 3]));
    expectArray(gpuferry.sum(keys, 'Type', string('uint16')), uint16([300 3]));
    expectError('invalidArgument', 'wider', @() gpuferry.sum(keys, 'Type', 'int8'));
    expectError('invalidArgument', '''double''', @() gpuferry.sum(keys, 'Type', 'float'));
    expectArray(gpuferry.reduce('prod', keys, 'Type', 'single', 'Release', true), single([2e4 2]));
end

function nanCanBeLeftOut()
    arrays = {[1 NaN NaN], [3 4 NaN]};
    keys = exportAll(arrays);
    expectArray(gpuferry.reduce('nansum', keys), [4 4 0]);
    expectArray(gpuferry.reduce('nanmean', keys, 'Release', true), [2 4 NaN]);
    expectArray(totalOf('nanmean', arrays), [2 4 NaN]);
end

function tilesFoldIntoOneArray()
    tiles = {ones(2, 3), 3 * ones(3, 2)};
    [sums, counts] = deal(zeros(5, 4));
    [sums(1:2, 1:3), counts(1:2, 1:3)] = deal(1);
    sums(2:4, 3:4) = sums(2:4, 3:4) + 3;
    counts(2:4, 3:4) = counts(2:4, 3:4) + 1;
    for route = placings()
        keys = exportAll(tiles, route{1}{:});
        for at = {[1 1; 2 3], place(int32([1 1; 2 3])), {1, [2; 3]}}
            expectArray(gpuferry.sum(keys, 'At', at{1}), sums(1:4, :));
        end
        expectArray(gpuferry.sum(keys{2}, 'At', [2; 1]), [0 0; tiles{2}]);
        expectArray(gpuferry.reduce('mean', keys, 'At', [1 1; 2 3], 'Size', place([5; 4]), ...
                                    'Release', true), sums ./ max(counts, 1));
    end

    keys = exportAll(tiles);
    for bad = {{'At', [0 0; 1 2]}, 'count from 1'; {'At', [1 97]}, '1 for 2 keys'
               {'Size', [5 4]}, '''At'''; {'At', [1; 1], 'Size', [5 -1]}, '''Size'''}'
        expectError('invalidArgument', bad{2}, @() gpuferry.sum(keys, bad{1}{:}, 'Release', true));
    end
    expectError('mismatch', 'past', @() gpuferry.sum(keys, 'At', [1 1; 2 3], 'Size', [3 4]));
    assert(gpuferry.clear == 2);
end

function theTiledImageHasNoSeams()
    picture = single(peaks(70));
    picture = picture(:, 1:61);
    box = ones(5);
    whole = conv2(picture, box, 'same') ./ conv2(ones(size(picture)), box, 'same');
    blurred = toHost(tiledBlur(picture, 32));
    assert(isequal(size(blurred), size(picture)) && max(abs(blurred(:) - whole(:))) < 1e-5);
end
