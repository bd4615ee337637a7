function tests = testTrees()
    % TESTTREES Structs, cells, text and other classes travel as one value.
    %   In Octave, string, missing, dlarray, table, dictionary and gpuArray are stand-ins.

    tests = localfunctions;
end

function randomTreesComeBackAsTheyWereOnEveryRoute()
    rand('twister', 15); %#ok<RAND>
    for route = [placings(), {{'Route', 'host'}}]
        for k = 1:8
            tree = {randomTrees(1, [], 2), randomTrees(1, [], 3)};
            key = gpuferry.exportArray(tree, route{1}{:});
            expectTree(gpuferry.importArray(key, 'Release', true), tree);
        end
    end
end

function structsAndCellsKeepTheirShapes()
    grid = reshape(struct('b', {1, 'x', {}, place(4), [], 6}, 'a', 0), 1, 2, 3);
    expectRoundTrip(struct(), struct([]), struct('a', {}, 'bb', {}), struct('a', cell(3, 0)), ...
                    repmat(struct(), 2, 1), grid, {}, cell(0, 3), cell(2, 1, 2), {{{}}}, ...
                    {1, 2; 3, 4}, {[], 5, true, zeros(0, 2, 'int8'), place([]), place(2i)});
    for row = samples()
        expectRoundTrip(struct('host', row{1}, 'placed', place(row{1})));
    end
end

function textKeepsEveryCharacterAndItsShape()
    greek = native2unicode(uint8([206 177 240 159 152 128]), 'UTF-8');
    expectRoundTrip('a', '', ' padded ', greek, [char(0) 'a' char(0) greek], '%s\n', ...
                    ['ab '; 'c  '], ('abc')', char(zeros(1, 0)), char(zeros(3, 0)), ...
                    reshape('abcdefghijkl', 2, 3, 2), {'a', ''; greek, 'b'});
    expectRoundTrip(string({greek}), string({''}), string({missing}), string(cell(0, 2)), ...
                    string({'a ', missing; '', 'd'}), missing);
end

function mapsKeepTheirTypes()
    huge = {uint64(3), intmax('uint64') - 1};
    expectRoundTrip(containers.Map(), containers.Map('KeyType', 'int32', 'ValueType', 'single'), ...
                    containers.Map({'a', 'b'}, [1 2]), ...
                    containers.Map({'x y', char(zeros(1, 0))}, {'p', 'qq'}), ...
                    containers.Map([-1, 0.1, 7, 1e300], {place(1), 'b', {}, struct('a', 2)}), ...
                    containers.Map(int32(5), true), containers.Map(huge, {1, 2}), ...
                    containers.Map({'a'}, {{1, 2}}, 'UniformValues', false));
end

function dictionariesKeepTheirOrderAndTypes()
    skipUnless(exist('dictionary'), 'it needs R2022b'); %#ok<EXIST>
    expectRoundTrip(dictionary(), dictionary(string({'z'; 'a'}), single([1; 2])), ...
                    dictionary([3; 0.5], {place(magic(3)); 'b'}), ...
                    dictionary(zeros(0, 1), false(0, 1)));
    expectError('invalidArgument', 'keys', @() gpuferry.exportArray(dictionary({1}, 2)));
end

function sparseArraysStaySparseAndInTheirPlace()
    S = sparse([1 4 2], [1 2 3], [0.5 -2 NaN], 4, 5);
    values = {S, S > 0, S(1, :), S(:, 2), 1i * speye(2), sparse(3, 2), sparse(0, 0), sparse(7)};
    expectRoundTrip(values{:}, sparse(7e4, 3, 1));
    values = cellfun(@place, values([1 3:end]), 'UniformOutput', false);
    expectRoundTrip(values{:});

    keys = exportTrees(struct('links', S), struct('links', S));
    expectError('invalidArgument', 'at .links: sparse', @() gpuferry.sum(keys, 'Release', true));
    expectError('invalidArgument', 'at .links: sparse', @() gpuferry.cat(1, keys));
    assert(gpuferry.clear == 2);
end

function dlarraysAndLearnablesKeepTheirLabelsAndRows()
    skipUnless(exist('dlarray'), 'it needs Deep Learning Toolbox'); %#ok<EXIST>
    model = @(x) table(string({'fc'; 'block.1'; 'fc'}), ...
                       string({'Weights'; 'conv/Bias'; 'Bias'}), ...
                       {dlarray(place(x * single([1 2; 3 4])), 'CB')
                        dlarray(x); dlarray(-x)}, ...
                       'VariableNames', {'Layer', 'Parameter', 'Value'});
    expectRoundTrip(dlarray(place(ones(2, 3, 2)), 'SSC'), dlarray([1 2]), model(1));

    keys = exportTrees(model(1), model(3));
    expectTree(gpuferry.importArray(keys{2}, 'Path', 'fc.Bias'), dlarray(-3));
    expectTree(gpuferry.reduce('mean', keys, 'Release', true), model(2));
    keys = exportTrees(dlarray([1 2], 'CB'), dlarray([3 4], 'CB'));
    expectTree(gpuferry.cat(3, keys, 'Release', true), dlarray(cat(3, [1 2], [3 4]), 'CBU'));
    other = table(1, 'VariableNames', {'Age'});
    expectError('invalidArgument', 'table2struct', @() gpuferry.exportArray(other));
end

function locationMovesEveryArray()
    key = gpuferry.exportArray({1, place(2), 'x'});
    expectTree(gpuferry.importArray(key, 'Location', 'host'), {1, 2, 'x'});
    if onGpu()
        expectTree(gpuferry.importArray(key, 'Location', 'gpu'), {place(1), place(2), 'x'});
    else
        expectError('noGpu', '', @() gpuferry.importArray(key, 'Location', 'gpu'));
    end
    gpuferry.release(key);
end

function anotherLanguagesTreeArrivesReadyToUse()
    exportForeignTree('m', 'model');
    expected = struct('w', single([11 12 13; 21 22 23]), 'b', single([11; 12; 13]), 'epoch', 7, ...
                      'seed', int64(flintmax) + 1, 'pair', {{0.5, true}}, 'none', [], ...
                      'empty', {cell(1, 0)}, ...
                      'state', containers.Map({'fc.bias'}, {'b'}, 'UniformValues', false), ...
                      'labels', containers.Map({0}, {'cat'}, 'UniformValues', false), ...
                      'odd', {{'no struct'}}, 'newer', {{'x'}});
    tree = gpuferry.importArray('m');
    assert(issparse(tree.links) && isequal(tree.links, [0 0 11; 12 0 0]));
    expectTree(rmfield(tree, 'links'), expected);
    expectTree(gpuferry.importArray('m', 'Path', {'labels', 0}), 'cat');
    expectTree(gpuferry.importArray('m', 'Path', 'w', 'Part', {2, 2:3}), single([22 23]));
    expectTree(gpuferry.importArray('m', 'Path', 'epoch', 'Release', true), 7);
end

function whatMatlabCannotHoldIsRefusedAndStays()
    for each = {'half', 'at .layers{1}: the data is half'; 'cube', 'at .links: the sparse'
                'twice', 'two keys'}'
        exportForeignTree(each{1}, each{1});
        expectError('mismatch', each{2}, @() gpuferry.importArray(each{1}, 'Release', true));
    end
    expectTree(gpuferry.importArray('half', 'Path', 'w'), single([11 12 13; 21 22 23]));
    assert(gpuferry.clear == 3);
end

function aLeafThatCannotTravelIsNamedByItsPath()
    layers = {1, 2, 3, struct('b', place(1), 'w', @sin)};
    trees = {struct('layers', {layers}), 'at .layers{4}.w: function_handle'
             struct('when', {1, seconds(1)}), 'at (2).when: duration'
             containers.Map({'it''s'}, {{@cos}}), 'at (''it''''s''){1}: function_handle'};
    for tree = trees'
        expectError('invalidArgument', tree{2}, @() gpuferry.exportArray(tree{1}));
    end
    tall = containers.Map({7}, {{ones([ones(1, 32), 2])}});
    expectError('limit', 'at (7){1}: the array has 33', @() gpuferry.exportArray(tall));
end

function limitsAndCyclesAreRefused()
    deep = place(1);
    for level = 1:64
        deep = {deep};
    end
    expectTree(gpuferry.importArray(gpuferry.exportArray(deep), 'Release', true), deep);
    expectError('limit', '64 levels', @() gpuferry.exportArray({deep}));
    loop = containers.Map();
    loop('self') = loop;
    expectError('limit', 'contains itself', @() gpuferry.exportArray(loop));
    remove(loop, 'self');

    doubling = 1;
    for level = 1:50
        doubling = {doubling, doubling};
    end
    expectError('limit', '100000 leaves', @() gpuferry.exportArray(doubling));
    expectError('limit', 'at .c: the tree has over', ...
                @() gpuferry.exportArray(struct('c', {cell(1e6, 1)})));
    expectError('limit', '64 MiB', @() gpuferry.exportArray({blanks(2^26 + 1)}));
end

function aPathCountsFromOneAndTakesWhatPeopleType()
    byNumber = containers.Map([1 2.5], {'one', {'more'}});
    tree = struct('net', struct('layers', {{'a', struct('w', place(magic(4)))}}), ...
                  'runs', struct('loss', {5, 6}), 'only', struct('loss', 7), 'ids', byNumber);
    key = gpuferry.exportArray(tree);
    read = @(path) gpuferry.importArray(key, 'Path', path);
    for path = {{'net', 'layers', 2, 'w'}, {'net'; 'layers'; place(uint8(2)); string('w')}, ...
                string({'net', 'layers', '2', 'w'})}
        expectArray(read(path{1}), magic(4));
    end
    expectTree({read('runs'), read({'runs', 2, 'loss'}), read({'only', 1, 'loss'}), read({})}, ...
               {tree.runs, 6, 7, tree});
    expectTree({read({'ids', 1}), read({'ids', 2.5, 1})}, {'one', 'more'});

    expectError('mismatch', 'no .net.layers{3}', @() read({'net', 'layers', 3}));
    expectError('mismatch', 'no (''net.layers''). There is only .net', @() read('net.layers'));
    expectError('invalidArgument', 'count from 1', @() read({'runs', 0}));
    expectError('invalidArgument', '''Path''', @() read({@sin}));
    expectError('limit', '''Path''', @() read(1:65));
    expectError('mismatch', '''Part''', @() gpuferry.importArray(key, 'Slice', [1 1]));
    expectError('mismatch', '''Path''', @() gpuferry.importArray(key, 'Part', {1, 1}));
    expectTree(gpuferry.importArray(key, 'Path', 'only', 'Release', true), tree.only);
end

function aPartIsWhatIndexingGives()
    A = reshape(single(1:120), 6, 5, 4);
    for route = placings()
        key = gpuferry.exportArray(place(A), route{1}{:});
        read = @(varargin) gpuferry.importArray(key, 'Part', varargin);
        for part = {{3:5, ':', 4}, {6:-2:1, 2, ':'}, {[], 1, 1}, {(2:3)', [true false true], 1, 1}}
            expectArray(read(part{1}{:}), A(part{1}{:}));
        end
        expectArray(read(place(int8([1 4])), string(':')), A([1 4], :, :));
        gpuferry.release(key);
    end
    for vector = {1:9, (1:9)', reshape(1:9, 1, 1, 9)}
        key = gpuferry.exportArray({place(vector{1})});
        expectArray(gpuferry.importArray(key, 'Path', 1, 'Part', 3:5, 'Release', true), ...
                    vector{1}(3:5));
    end

    key = gpuferry.exportArray(A);
    for bad = {{0, 1}, 'count from 1'; {1.5, 1}, 'whole'; {[1 2 4], 1}, 'evenly'
               {[2 2], 1}, 'evenly'; {7, 1}, 'outside'; {'end', 1}, ''':'''; 3:5, 'no vector'}'
        expectError('invalidArgument', bad{2}, ...
                    @() gpuferry.importArray(key, 'Part', bad{1}, 'Release', true));
    end
    expectError('invalidArgument', '''Slice''', ...
                @() gpuferry.importArray(key, 'Part', {1, 1}, 'Slice', [1 1]));
    assert(gpuferry.clear == 1);
end

function describeAndListShowTheLeaves()
    tree = struct('layers', {{place(ones(2, 3, 'single')), 'relu'}}, 'links', speye(2));
    ticket = gpuferry.exportArray(tree, 'Name', 'net');
    facts = gpuferry.describe('net');
    assert(isequal({facts.ticket, facts.type, facts.size, facts.bytes, facts.location}, ...
                   {ticket, 'tree', [3 1], 24 + 4 + 48, location()}));
    assert(isequal({facts.leaves.name}, {'.layers{1}', '.layers{2}', '.links'}));
    assert(isequal({facts.leaves.type}, {'single', 'text', 'sparse'}));
    assert(isequal({facts.leaves.size}, {[2 3], [1 1], [2 2]}));
    expectTree(gpuferry.importArray('net', 'Path', facts.leaves(2).path), 'relu');

    gpuferry.newTotal(struct('a', 'max'));
    exports = gpuferry.list;
    assert(isequal({exports(1).type, exports(1).size, exports(2).operation}, ...
                   {'tree', [3 1], 'branches'}));
    expectText(evalc('gpuferry.list'), '3 leaves', 'tree');
    assert(gpuferry.clear == 2);
end

function aJumpInMidTreeLeaksAndReleasesNothing()
    skipUnless(hasStandIn(), 'it needs the mxGPU stand-in');
    tree = {place(1), place(speye(2)), struct('w', place(magic(3)))};
    key = gpuferry.exportArray(tree);
    write = @() gpuferry.exportArray(tree);
    read = @() gpuferry.importArray(key, 'Release', true);
    for each = {'mxGPUGetDataReadOnly', write; 'upload', write; 'mxGPUCreateGPUArray', read
                'mxGPUCreateMxArrayOnGPU', read; 'upload', read}'
        mxgpu('before', each{1}, 'error(''MATLAB:nomem'', ''No room.'')');
        expectError('outOfMemory', 'No room', each{2});
        assert(mxgpu('wrapperCount') == 0 && numel(gpuferry.list) == 1);
    end
    expectTree(read(), tree);
end

function aCallInMidTreeMakesItStartOver()
    skipUnless(hasStandIn(), 'it needs the mxGPU stand-in');
    tree = {place(1), place(speye(2)), struct('w', place(magic(3)))};
    other = 'gpuferry.importArray(gpuferry.exportArray({gpuArray(5)}), ''Release'', true);';
    for hook = {'upload', 'mxGPUCreateGPUArray'}
        mxgpu('before', 'upload', other);
        key = gpuferry.exportArray(tree);
        mxgpu('before', hook{1}, other);
        expectTree(gpuferry.importArray(key, 'Release', true), tree);
    end
end

function treesLeaveTheProcessNoLarger()
    skipUnless(isOctave(), 'MATLAB''s own memory is not flat');
    tree = struct('a', {place(1), 'text'}, 'b', {blanks(5e5), 2i});
    for round = 1:50
        if round == 10
            before = footprint();
        end
        key = gpuferry.exportArray(tree);
        gpuferry.describe(key);
        gpuferry.sum({key, key}, 'Release', true);
        failureOf(@() gpuferry.exportArray({tree, @sin}));
    end
    expectFlat(before);
end
