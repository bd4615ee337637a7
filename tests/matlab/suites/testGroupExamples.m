function tests = testGroupExamples()
    % TESTGROUPEXAMPLES The examples of groups and queues, as separate jobs, against one process.

    tests = localfunctions;
end

function conjugateGradientsSolveTheSystem()
    given = 'A = toeplitz(0.3 .^ (0:19)); b = cos(1:20)'';';
    solve = 'x = conjugateGradients(''solve'', %d, 3, A, b); assert(norm(x - A \\ b) < 1e-10);';
    others = {Process({given, sprintf(solve, 1)}), Process({given, sprintf(solve, 3)})};
    eval([given sprintf(solve, 2)]);
    cellfun(@expectSuccess, others);
end

function heatSpreadsAsInOneProcess()
    code = 'assert(isempty(heatEquation(''heat'', %d, 3, [], 15)));';
    others = {Process({sprintf(code, 2)}), Process({sprintf(code, 3)})};
    expected = magic(11);
    plate = heatEquation('heat', 1, 3, expected, 15);
    cellfun(@expectSuccess, others);
    for k = 1:15
        padded = expected([1, 1:end, end], [1, 1:end, end]);
        expected = conv2(padded, [0 1 0; 1 1 1; 0 1 0] / 5, 'valid');
    end
    assert(isequal(size(plate), [11 11]) && max(abs(plate(:) - expected(:))) < 1e-11);
end

function framesFlowThroughTwoFiltersIntoThePicture()
    original = peaks(24);
    expected = backProject(original, (0:29) * pi / 30) / 30;
    assert(norm(framePipeline(original, 30) - expected) < 1e-10 * norm(expected));
end
