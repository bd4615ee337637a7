function tests = testValues()
    % TESTVALUES Arrays arrive unchanged, and combine as the interpreter's own operators do.

    tests = localfunctions;
end

function everyClassAndShapeArrivesUnchanged()
    for sample = samples()
        for extents = {[1 1], [1 7], [7 1], [5 3], [2 3 4 5], [1 1 3], [0 0], [0 3], [2 0 4]}
            A = reshape(sample{1}(mod(0:prod(extents{1}) - 1, 6) + 1), extents{1});
            expectArray(gpuferry.importArray(exportAll({A}), 'Release', true), A);
        end
    end
end

function sumEqualsPlus()
    for sample = samples()
        A = sample{1};
        B = A([2 3 1 6 5 4]);
        for options = placings()
            keys = exportAll({A, B, A}, options{1}{:});
            expectArray(gpuferry.sum(keys, 'Release', true), A + B + A);
        end
    end
end

function minAndMaxEqualTheInterpreters()
    for sample = samples()
        A = sample{1};
        B = A([2 3 1 6 5 4]);
        if isreal(A)
            for options = placings()
                keys = exportAll({A, B}, options{1}{:});
                expectArray(gpuferry.reduce('min', keys), cast(min(A, B), class(A)));
                expectArray(gpuferry.reduce('max', keys, 'Release', 1), cast(max(A, B), class(A)));
            end
        end
    end
end

function productSaturatesAndMeanOfIntegersIsDouble()
    keys = exportAll({int8([100 -100 3]), int8([2 2 4])});
    expectArray(gpuferry.reduce('prod', keys), int8([127 -128 12]));
    expectArray(gpuferry.reduce('mean', keys), [51 -49 3.5]);
    expectArray(gpuferry.reduce('sum', keys, 'Release', true), int8([102 -98 7]));
end

function scalarAndEmptyAndManyDimensionalArraysCombine()
    for sample = samples()
        for extents = {[1 1], [0 0], [2 0 3], [2 3 2 2]}
            indices = reshape(0:prod(extents{1}) - 1, extents{1});
            A = reshape(sample{1}(mod(indices, 6) + 1), extents{1});
            B = reshape(sample{1}(mod(indices + 2, 6) + 1), extents{1});
            keys = exportAll({A, B});
            if isreal(A)
                expectArray(gpuferry.reduce('max', keys), cast(max(A, B), class(A)));
            end
            expectArray(gpuferry.cat(2, keys), cat(2, A, B));
            expectArray(gpuferry.sum(keys, 'Release', true), A + B);
        end
    end
end

function catEqualsCat()
    for sample = samples()
        A = reshape(sample{1}, 2, 3);
        B = A(:, [3 1 2]);
        for options = placings()
            keys = exportAll({A, B, A}, options{1}{:});
            for dim = 1:4
                expectArray(gpuferry.cat(dim, keys), cat(dim, A, B, A));
            end
            gpuferry.release(keys);
        end
    end
end

function catTakesUnequalAndEmptyParts()
    parts = {rand(2, 3, 2), [], rand(2, 1, 2), zeros(2, 0, 2)};
    expectArray(gpuferry.cat(2, exportAll(parts), 'Release', true), cat(2, parts{:}));
    parts = {rand(2, 3), rand(2, 3, 4)};
    expectArray(gpuferry.cat(3, exportAll(parts), 'Release', true), cat(3, parts{:}));
    expectArray(gpuferry.cat(1, exportAll({[], []}), 'Release', true), []);
end

function realPartsJoinComplexOnes()
    keys = exportAll({single([1 2]), single([3i 4])});
    expectArray(gpuferry.sum(keys), single([1 + 3i, 6]));
    expectArray(gpuferry.cat(1, keys, 'Release', true), single([1 2; 3i 4]));
end

function largeArraysSum()
    A = rand(1021, 1031, 'single');
    B = complex(rand(size(A), 'single'), 1);
    expectArray(gpuferry.sum(exportAll({A, B, A}), 'Release', true), A + B + A);
end

function arraysThatTheInterpreterStoresLazilyArrive()
    for A = {1:5, eye(3), find([0 1 1]), true, 1i * eye(2)}
        ticket = gpuferry.exportArray(A{1});
        expectArray(gpuferry.importArray(ticket, 'Release', true), A{1}, false);
    end
end

function mismatchNamesTheKeyAndReleasesNothing()
    gpuferry.exportArray(place(ones(2, 3)), 'Name', 'first');
    gpuferry.exportArray(place(ones(3, 2)), 'Name', 'turned');
    gpuferry.exportArray(place(ones(2, 3, 'single')), 'Name', 'narrow');
    expectError('mismatch', 'turned', @() gpuferry.sum({'first', 'turned'}, 'Release', true));
    expectError('mismatch', 'single', @() gpuferry.cat(1, {'first', 'narrow'}, 'Release', true));
    assert(numel(gpuferry.list) == 3);
    gpuferry.release({'first', 'turned', 'narrow'});
end

function complexMaxIsRefused()
    keys = exportAll({1i, 2});
    expectError('invalidArgument', 'complex', @() gpuferry.reduce('max', keys, 'Release', true));
    expectArray(gpuferry.sum(keys, 'Release', true), 2 + 1i);
end

function dataWithNoNumbersOrTextIsRefused()
    for A = {@sin, seconds(1)}
        expectError('invalidArgument', class(A{1}), @() gpuferry.exportArray(A{1}));
        expectError('invalidArgument', class(A{1}), @() gpuferry.accumulate('t', A{1}));
    end
    gpuferry.newTotal('Name', 't');
    expectError('invalidArgument', 'sparse', @() gpuferry.accumulate('t', place(speye(3))));
    gpuferry.release('t');
end

function thirtyTwoDimensionsAreTheLimit()
    A = rand([ones(1, 31), 2]);
    expectArray(gpuferry.importArray(exportAll({A}), 'Release', true), A);
    expectError('limit', '33', @() gpuferry.exportArray(place(ones([ones(1, 32), 2]))));
end
